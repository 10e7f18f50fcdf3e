"""Observe, decide and act for one AIDeployment."""

from collections.abc import Sequence
from dataclasses import replace

from shorttail.act import writes
from shorttail.act.manifests import Owner
from shorttail.act.orders import Orders
from shorttail.act.writes import Write
from shorttail.api import overrides
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem
from shorttail.api.overrides import Overrides
from shorttail.api.status import AIDeploymentStatus
from shorttail.decide import applied, pins
from shorttail.decide.inputs import Background, Group, Role, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.plan import Plan
from shorttail.decide.replicas.sizing import forecast_config
from shorttail.explain import changes, gauges, history, status
from shorttail.explain.events import Event
from shorttail.explain.situation import Outcome, RouteVerdict, Situation
from shorttail.explain.stored import from_status
from shorttail.explain.wording import rounded
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.observe import pools, retrieval, routes, warnings, weights
from shorttail.observe.cache.cluster import Key
from shorttail.observe.cache.records import Resource, Route
from shorttail.observe.metrics import coverage, lineage, peers
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.measure import Measured, MetricsView, measure, with_fallback
from shorttail.observe.metrics.signals import Signal
from shorttail.observe.pools import Layout, Site
from shorttail.observe.retrieval import IndexView
from shorttail.reconcile.controller import Controller
from shorttail.reconcile.intent import Intent, interpret
from shorttail.reconcile.membership import Membership, spare_taken_back
from shorttail.reconcile.naming import NameCheck
from shorttail.reconcile.rollouts import Rollouts
from shorttail.reconcile.scales import Scales, unwatched
from shorttail.reconcile.shared import Shared
from shorttail.reconcile.starts import Starts

_FINE_ENOUGH_WEIGHT = 20


class AIDeploymentController(Controller[AIDeploymentStatus]):
    def __init__(self, shared: Shared, key: Key, resource: Resource, now: float) -> None:
        super().__init__(shared, key, resource, now, AIDeploymentStatus, changes.states)
        stored = self._publisher.latest()
        self._state = from_status(stored, now)
        checked = bool(stored.fallback and stored.fallback.serves_name)
        self._name_check = NameCheck(shared.http, lambda: shared.wake(key), checked)
        self._adopted: tuple[int, Signal | None] | None = None
        """The generation, and the index's search latency, that `intent` was made from."""
        self._rollouts = Rollouts(self._view)
        self._scales = Scales(shared.client, shared.cluster, key.namespace)
        self._starts = Starts(shared.http, stored)
        self._membership = Membership(shared, self._view)
        self._layout: Layout | None = None
        self._fulfilled: Orders | None = None
        """Orders that `_layout` meets already, so that they need not be rendered again."""

    def adopt(self, resource: Resource) -> None:
        """`_asked` is the spec as it is. `intent` may have the last good revision in its place."""
        earlier = self._adopted, self._rollouts.kept
        if not self._adopted or self._adopted != (resource.revision, self._index_searches()):
            self._asked = self._interpret(resource.spec)
            if searches := self._index_searches():
                self._asked = self._interpret(resource.spec, searches)
            self._adopted = resource.revision, searches
        if isinstance(self._asked, Intent):
            self._rollouts.update(resource, self._asked.spec, self._state)
        if earlier == (self._adopted, kept := self._rollouts.kept):
            return
        self.intent, self._layout = self._asked, None
        if kept and isinstance(self._asked, Intent):
            self.intent = self._interpret(kept.put_into(resource.spec), self._adopted[1])
        if isinstance(self.intent, Intent):
            self._shared.recent.want(self._key, self.intent.recent)
            self._shared.past.want(self._key, self.intent.queries.past)

    def _interpret(self, spec: Body, searches: Signal | None = None) -> Intent | Problem:
        return interpret(spec, self._shared.settings, searches, self._shared.tuning)

    async def _run_pass(
        self, resource: Resource, previous: AIDeploymentStatus, now: float
    ) -> tuple[AIDeploymentStatus, list[Event]] | Problem | None:
        intent = self.intent
        if isinstance(intent, Problem):
            return intent
        if not await self._read_scales(intent, now):
            return None
        layout = self._survey(resource, intent)
        former = {pool.name for pool in previous.former_pools or ()}
        snapshot, background = self._observe(intent, layout, former, now)
        names = pins.scalable(snapshot), pins.routable(snapshot)
        given = overrides.read(resource.overrides, *names, now)
        given, mistyped = (Overrides(), given) if isinstance(given, Problem) else (given, None)

        mistake = layout.mistake(previous, resource.revision)
        blocker = mistyped or intent.blocker or layout.blocker or mistake
        candidate = self._rollouts.candidate(resource, self._asked_spec or intent.spec)
        snapshot = replace(snapshot, candidate=candidate, blocked=blocker is not None)
        snapshot = self._membership.with_allotments(snapshot)

        plan = decide(pins.apply(given, snapshot), self._state, now)

        self._membership.post(plan, layout, self._asked_spec or intent.spec)
        situation = self._situation(intent, layout, plan, background, now)
        situation = replace(
            situation,
            generation=resource.revision,
            blocker=blocker,
            overrides=given,
            warnings=(*warnings.of_annotations(resource.overrides), *situation.warnings),
        )
        orders, acting = Orders.of(intent.spec, plan), situation.policy.acting and not blocker
        due = self._writes(intent, layout, orders) if acting and orders != self._fulfilled else None
        if not acting:
            due = list(spare_taken_back(plan, layout)) or None
        if self._awaits_metrics(situation, previous, due or ()):
            return None
        if due is not None:
            outcome = await self._writer.send(due, now)
            self._fulfilled = orders if acting and outcome == Outcome() else None
            situation = replace(situation, outcome=outcome)
        if acting and (situation.outcome.route_stuck or layout.route_conflict):
            live = weights.live(intent.spec, layout, self._view)
            situation = replace(situation, plan=applied.with_weights(plan, self._state, live, now))
        if not blocker:
            self._state = situation.plan.state

        await self._starts.update(intent.spec, layout)
        situation = replace(situation, starts=self._starts.latest)
        brief, events = status.describe(situation, previous)
        self.gauges = [*gauges.of_deployment(situation, brief), *history.samples(situation, brief)]
        if not self._publisher.may_write(previous, brief, now):
            return None
        return status.with_figures(brief, situation), events

    def close(self) -> None:
        self._scales.close()
        self._membership.leave()

    def _give_up(self) -> None:
        self._membership.withdraw()

    async def _read_scales(self, intent: Intent, now: float) -> bool:
        """False while a workload is unknown. Acting then would take it for deleted."""
        targets = unwatched((intent.spec.model, intent.spec.fallback))
        stale, before = self._key not in self._shared.cluster.up_to_date, dict(self._scales.lookups)
        known = await self._scales.refresh(targets, stale, now)
        if self._scales.lookups != before:
            self._layout = None
        return known

    def _survey(self, resource: Resource, intent: Intent) -> Layout:
        """Most passes bring new metrics and find the cluster as it was."""
        up_to_date = self._shared.cluster.up_to_date
        # A name that another resource was about to take can come free with no change to watch.
        if self._key not in up_to_date or self._layout is None or self._layout.blocker:
            up_to_date.add(self._key)
            self._layout = self._fulfilled = None
            specs = intent.spec, intent.fallback_spec
            self._layout = pools.survey(
                resource, *specs, intent.policy, self._view, self._scales.lookups
            )
            self._membership.survey(self._layout)
        return self._layout

    def _writes(self, intent: Intent, layout: Layout, orders: Orders) -> list[Write]:
        owner, specs = Owner(*self._key[1:], self.uid), (intent.spec, intent.fallback_spec)
        settings, candidate = self._shared.settings, self._asked_spec
        return list(writes.needed(owner, *specs, settings, layout, orders, self._view, candidate))

    @property
    def _asked_spec(self) -> AIDeploymentSpec | None:
        return self._asked.spec if isinstance(self._asked, Intent) else None

    def _situation(
        self, intent: Intent, layout: Layout, plan: Plan, background: Background, now: float
    ) -> Situation:
        prometheus, index = self._shared.settings.prometheus, layout.index
        entrances = (site.entrance for site in layout.sites if site.entrance)
        conflicts = (site.conflict for site in layout.all_sites if site.conflict)
        return Situation(
            spec=intent.spec,
            plan=plan,
            background=background,
            now=now,
            missing=layout.missing,
            references=tuple(layout.references),
            door_problem=next((each.problem for each in entrances if each.problem), None),
            conflict=next(conflicts, layout.route_conflict),
            index_problem=index if isinstance(index, Problem) else None,
            index_trouble=index.index.trouble if isinstance(index, IndexView) else None,
            route=self._route_verdict(intent, layout),
            warnings=tuple(warnings.find(intent.spec, intent.fallback_spec, layout.all_sites)),
            scrape_interval=prometheus.scrape_interval,
            gpus={
                site.pool.name: (use.scheduled, use.per_replica)
                for site in layout.all_sites
                if (use := site.gpu_use)
            },
            last_good=self._rollouts.kept.name if self._rollouts.kept else None,
            matchers=prometheus.matchers,
        )

    def _awaits_metrics(
        self, situation: Situation, previous: AIDeploymentStatus, due: Sequence[Write]
    ) -> bool:
        """A restart must not look like an outage, so with no news the stored status stands."""
        if not self._shared.recent.awaits_first_results(self._key) or writes.reroutes(
            due, self._view
        ):
            return False
        blind, _ = status.describe(situation, previous)
        return changes.without_metrics(blind) == changes.without_metrics(previous)

    def _index_searches(self) -> Signal | None:
        """What the retrieval stage asks Prometheus depends on another resource."""
        source = retrieval.find(spec, self._view) if (spec := self._asked_spec) else None
        return source.search_latency if isinstance(source, IndexView) else None

    def _observe(
        self, intent: Intent, layout: Layout, former: set[str], now: float
    ) -> tuple[Snapshot, Background]:
        primary = self._measure(intent, layout.sites, layout, now)
        groups, evidence = [primary.group], primary.evidence
        if intent.fallback:
            fallback = self._measure(intent.fallback, layout.fallback_sites, layout, now)
            checked = layout.fallback_sites if intent.spec.fallback else None
            withheld = (
                self._name_check.problem(intent.spec, checked, self._view) if checked else None
            )
            groups.append(replace(fallback.group, role=Role.FALLBACK, withheld=withheld))
            evidence = with_fallback(primary, fallback, intent.queries)
        groups[0] = self._with_forecast(groups[0], layout, former, intent, now)
        readings = self._shared.recent.readings
        others = peers.read(self._key.name, intent.spec, intent.policy, readings, self._view)
        return Snapshot(tuple(groups), evidence, others), primary.background

    def _measure(
        self, group: Intent, sites: Sequence[Site], layout: Layout, now: float
    ) -> Measured:
        shared = self._shared
        monitors = (
            shared.settings.pod_monitors.enabled and kinds.POD_MONITOR in shared.cluster.served
        )
        metrics = MetricsView(
            self._key.namespace,
            group.policy,
            group.queries,
            shared.recent.readings,
            shared.past.readings,
            coverage.no_target_hint(group.spec, monitors),
            Lineage.of(lineage.names_of(group.spec, sites), self._view),
        )
        return measure(metrics, sites, layout.index, now)

    def _with_forecast(
        self, primary: Group, layout: Layout, former: set[str], intent: Intent, now: float
    ) -> Group:
        forecasts, query = self._shared.forecasts, intent.queries.arrivals
        config = forecast_config(intent.policy, self._state.of(Role.PRIMARY))
        if config is None or query is None:
            forecasts.forget(self._key)
            return primary
        # What overflowed to the fallback was demand too, unless requests can ask for it.
        sites = layout.sites if intent.policy.chosen_fallback else layout.all_sites
        workloads = lineage.names_for_demand(self._key.name, intent.spec, sites) | former
        forecaster = forecasts.follow(self._key, query, Lineage.of(workloads, self._view), config)
        if forecaster is None:
            return replace(primary, history_pending=True)
        # Rounded, as the forecaster goes through all its history for each new capacity.
        capacity_rps = config.capacity and rounded(config.capacity)
        shares_gpus = self._membership.listings
        risk = forecaster.risk(now, capacity_rps) if capacity_rps and shares_gpus else None
        return replace(primary, forecast=forecaster.forecast(now), risk=risk)

    def _route_verdict(self, intent: Intent, layout: Layout) -> RouteVerdict | None:
        if not ((routing := intent.spec.routing) and routing.existing):
            route = self._view.get(kinds.HTTP_ROUTE, self._key.name, Route)
            if not (route and route.owner == self.uid):
                return None
            timed = not (routing and routing.omit_timeout)
            return RouteVerdict(route.answered, route.refusal, has_timeouts=timed)
        if isinstance(found := routes.rule_of(routing.existing, self._view), Problem):
            return None
        route, at = found
        listed, namespace = route.rules[at]["backendRefs"], self._key.namespace
        ours = [
            r for r in listed if any(routes.same(r, s.backend, namespace) for s in layout.all_sites)
        ]
        coarse = (
            len(ours) < len(listed) and sum(r.get("weight", 1) for r in ours) < _FINE_ENOUGH_WEIGHT
        )
        return RouteVerdict(route.answered, route.refusal, coarse)
