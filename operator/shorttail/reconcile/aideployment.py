"""Observe, decide and act for one AIDeployment."""

from collections.abc import Sequence
from dataclasses import replace

from shorttail.act import writes
from shorttail.act.manifests import Owner
from shorttail.act.writes import Write
from shorttail.api import overrides
from shorttail.api.conditions import Problem
from shorttail.api.names import door_name
from shorttail.api.overrides import Overrides
from shorttail.api.status import AIDeploymentStatus
from shorttail.decide import applied, pins
from shorttail.decide.loop import decide
from shorttail.decide.sizing import forecast_config
from shorttail.decide.snapshot import Background, Snapshot
from shorttail.explain import changes, gauges, status
from shorttail.explain.events import Event
from shorttail.explain.recall import recall
from shorttail.explain.situation import RouteVerdict, Situation
from shorttail.kube import kinds
from shorttail.observe import pools, retrieval, routes, warnings, weights
from shorttail.observe.cache.cluster import Key
from shorttail.observe.cache.records import Resource, Route
from shorttail.observe.metrics import coverage, peers
from shorttail.observe.metrics.lineage import Lineage
from shorttail.observe.metrics.measure import MetricsView, measure, with_fallback
from shorttail.observe.metrics.signals import Signal
from shorttail.observe.pools import Layout, Site
from shorttail.observe.retrieval import IndexView
from shorttail.reconcile.controller import Controller
from shorttail.reconcile.intent import Intent, interpret
from shorttail.reconcile.naming import NameCheck
from shorttail.reconcile.shared import Shared

_FINE_ENOUGH_WEIGHT = 20


class AIDeploymentController(Controller[AIDeploymentStatus]):
    def __init__(self, shared: Shared, key: Key, resource: Resource, now: float) -> None:
        super().__init__(shared, key, resource, now, AIDeploymentStatus, changes.states)
        stored = self._publisher.latest()
        self._memory = recall(stored, now)
        checked = bool(stored.fallback and stored.fallback.serves_name)
        self._name_check = NameCheck(shared.http, lambda: shared.wake(key), checked)
        self._adopted: tuple[int, Signal | None] | None = None
        """The generation, and the index's search latency, that `_intent` was made from."""

    def adopt(self, resource: Resource) -> None:
        if self._adopted and self._adopted == (resource.revision, self._index_searches()):
            return
        self._intent = interpret(resource.spec, self._shared.settings)
        if searches := self._index_searches():
            self._intent = interpret(resource.spec, self._shared.settings, searches)
        self._adopted = resource.revision, searches
        if isinstance(self._intent, Intent):
            self._shared.recent.want(self._key, self._intent.recent)
            self._shared.past.want(self._key, self._intent.queries.past)

    async def _run_pass(
        self, resource: Resource, previous: AIDeploymentStatus, now: float
    ) -> tuple[AIDeploymentStatus, list[Event]] | Problem | None:
        intent, shared = self._intent, self._shared
        if isinstance(intent, Problem):
            return intent
        spec, small = intent.spec, intent.fallback.spec if intent.fallback else None
        layout = pools.survey(resource, spec, small, intent.policy, self._view)
        snapshot, background = self._observe(intent, layout, now)
        names = pins.scalable(snapshot), pins.routable(intent.policy, snapshot)
        given = overrides.read(resource.overrides, *names, now)
        given, mistyped = (Overrides(), given) if isinstance(given, Problem) else (given, None)
        policy, snapshot = pins.apply(given, intent.policy, snapshot)
        plan = decide(policy, snapshot, self._memory, now)

        mistake = layout.mistake(previous, resource.revision)
        blocker = mistyped or intent.blocker or layout.blocker or mistake
        situation = Situation(
            spec=spec,
            policy=policy,
            plan=plan,
            background=background,
            now=now,
            generation=resource.revision,
            blocker=blocker,
            missing=layout.missing,
            references=tuple(layout.references),
            door_problem=next(
                (s.entrance.problem for s in layout.sites if s.entrance and s.entrance.problem),
                None,
            ),
            conflict=next(
                (site.conflict for site in layout.all_sites if site.conflict), layout.route_conflict
            ),
            index_problem=layout.index if isinstance(layout.index, Problem) else None,
            index_trouble=layout.index.index.trouble
            if isinstance(layout.index, IndexView)
            else None,
            overrides=given,
            route=self._route_verdict(intent, layout),
            warnings=tuple(warnings.find(spec, small, layout.all_sites)),
            scrape_interval=shared.settings.prometheus.scrape_interval,
            matchers=shared.settings.prometheus.matchers,
        )
        acting, owner = policy.acting and not blocker, Owner(*self._key[1:], resource.uid)
        due = writes.needed(owner, spec, small, shared.settings, layout, plan, self._view)
        sending = list(due) if acting else []
        if self._awaits_metrics(situation, previous, sending):
            return None
        if acting:
            outcome = await self._writer.send(sending, now)
            if outcome.route_stuck or layout.route_conflict:
                live = weights.live(spec, layout, self._view)
                plan = applied.with_weights(policy, plan, self._memory, live, now)
            situation = replace(situation, plan=plan, outcome=outcome)
        if not blocker:
            self._memory = plan.memory
        described, new_events = status.describe(situation, previous)
        self.gauges = list(gauges.of_deployment(situation, described))
        return described, new_events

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
        intent = self._intent
        source = retrieval.find(intent.spec, self._view) if isinstance(intent, Intent) else None
        return source.search_latency if isinstance(source, IndexView) else None

    def _observe(self, intent: Intent, layout: Layout, now: float) -> tuple[Snapshot, Background]:
        shared = self._shared
        monitors = (
            shared.settings.pod_monitors.enabled and kinds.POD_MONITOR in shared.cluster.served
        )

        def measured(tier: Intent, sites: Sequence[Site]) -> tuple[Snapshot, Background]:
            readings = shared.recent.readings, shared.past.readings
            hint = coverage.no_target_hint(tier.spec, monitors)
            ours = Lineage.of((site.pool.name for site in sites), self._view)
            namespace = self._key.namespace
            metrics = MetricsView(namespace, tier.policy, tier.queries, *readings, hint, ours)
            return measure(metrics, sites, layout.index, now)

        snapshot, background = measured(intent, layout.sites)
        if intent.fallback:
            checked = layout.fallback_sites if intent.spec.fallback else None
            withheld = (
                self._name_check.problem(intent.spec, checked, self._view) if checked else None
            )
            small = replace(measured(intent.fallback, layout.fallback_sites)[0], withheld=withheld)
            snapshot = with_fallback(snapshot, small, intent.queries)
        if others := peers.read(
            self._key.name, intent.spec, intent.policy, shared.recent.readings, self._view
        ):
            snapshot = replace(snapshot, peers=others)
        return self._with_forecast(snapshot, intent, now), background

    def _with_forecast(self, snapshot: Snapshot, intent: Intent, now: float) -> Snapshot:
        forecasts, query = self._shared.forecasts, intent.queries.arrivals
        config = forecast_config(intent.policy, self._memory)
        if config is None or query is None:
            forecasts.forget(self._key)
            return snapshot
        # What overflowed to the fallback was demand too, unless requests can ask for it.
        small = (
            ()
            if intent.policy.chosen_fallback or not snapshot.fallback
            else snapshot.fallback.pools
        )
        pools = (*snapshot.pools, *small)
        workloads = {pool.name for pool in pools}
        if intent.spec.front_door:
            # History is fetched by the names of pods, and a front door's are not its pool's.
            workloads |= {door_name(self._key.name, pool.region) for pool in pools}
        forecast = forecasts.follow(self._key, query, Lineage.of(workloads, self._view), config)
        if forecast is None:
            return replace(snapshot, history_pending=True)
        return replace(snapshot, forecast=forecast.forecast(now))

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
