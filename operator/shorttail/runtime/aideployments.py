"""Observe, decide and act for one AIDeployment."""

import time
from dataclasses import dataclass, replace
from datetime import UTC
from zoneinfo import ZoneInfoNotFoundError

from pydantic import ValidationError

from shorttail.act import writes
from shorttail.act.manifests import Owner
from shorttail.act.writer import Writer
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import seconds
from shorttail.api.names import WORKLOAD_NAME_LENGTH
from shorttail.api.settings import Settings
from shorttail.api.status import AIDeploymentStatus
from shorttail.decide.forecast.forecaster import Terms
from shorttail.decide.loop import decide
from shorttail.decide.policy import Policy, resolve
from shorttail.decide.snapshot import Snapshot
from shorttail.explain import conditions, status
from shorttail.explain.recall import recall
from shorttail.explain.situation import Outcome, RouteVerdict, Situation
from shorttail.kube import kinds
from shorttail.observe import coverage, pools, questions, retrieval
from shorttail.observe.cluster import Key, View
from shorttail.observe.measure import Inquiry, measure
from shorttail.observe.presets import Signal
from shorttail.observe.questions import Questions
from shorttail.observe.records import Resource, Route
from shorttail.observe.retrieval import Source
from shorttail.runtime.publishing import Publisher
from shorttail.runtime.shared import Shared


@dataclass(frozen=True, slots=True)
class Intent:
    """One generation of the spec, made ready for use."""

    spec: AIDeploymentSpec
    policy: Policy
    questions: Questions
    blocker: Problem | None


def interpret(
    raw: dict[str, object], settings: Settings, searches: Signal | None = None
) -> Intent | Problem:
    try:
        spec = AIDeploymentSpec.model_validate(raw)
    except ValidationError as invalid:
        return conditions.invalid_spec(invalid)
    scrape_seconds, blocker = seconds(settings.prometheus.scrape_interval), None
    try:
        policy = resolve(spec, scrape_seconds)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        policy = resolve(spec, scrape_seconds, UTC)
        blocker = Problem(
            Reason.UNKNOWN_TIME_ZONE,
            f"spec.prewarm.timeZone: {spec.prewarm.time_zone!r} is not a time zone."
            " Use an IANA name, such as Europe/Dublin.",
        )
    return Intent(spec, policy, questions.ask(spec, policy, searches), blocker)


class AIDeploymentController:
    def __init__(self, shared: Shared, key: Key, resource: Resource) -> None:
        self.uid = resource.uid
        self._shared, self._key = shared, key
        self._view = View(shared.cluster, key)
        self._writer = Writer(shared.client, shared.cluster, key, resource.uid)
        stored = AIDeploymentStatus.readable(resource.status)
        self._publisher = Publisher(self._writer, stored, status.states)
        self._memory = recall(stored, time.time())
        self._adopt(resource)

    async def reconcile(self, resource: Resource, now: float) -> None:
        if resource.revision != self._generation or self._index_searches() != self._searches:
            self._adopt(resource)
        intent, shared, previous = self._intent, self._shared, self._publisher.latest
        if isinstance(intent, Problem):
            await self._publisher.publish(
                *conditions.refusal(previous, intent, self._generation, now), now
            )
            return

        layout = pools.survey(resource, intent.spec, intent.policy, self._view)
        monitored = (
            shared.settings.pod_monitors.enabled and kinds.POD_MONITOR in shared.cluster.served
        )
        inquiry = Inquiry(
            self._key.namespace,
            intent.policy,
            intent.questions,
            shared.recent.readings,
            shared.past.readings,
            coverage.no_target_hint(intent.spec, monitored),
        )
        snapshot, background = measure(inquiry, layout, now)
        snapshot = self._with_outlook(snapshot, intent, now)
        plan = decide(intent.policy, snapshot, self._memory, now)

        # An object that is missing after an edit is a mistake, and nothing should move. One that
        # vanishes later is an outage, and traffic must.
        edited = previous.applied_generation != self._generation
        blocker = intent.blocker or layout.blocker or (layout.missing if edited else None)
        outcome = Outcome()
        if not blocker:
            if intent.spec.mode == "Enforce":
                owner = Owner(self._key.namespace, resource.name, resource.uid)
                due = writes.needed(owner, intent.spec, shared.settings, layout, plan, self._view)
                outcome = await self._writer.send(due, now)
            self._memory = plan.memory

        route = self._view.get(kinds.HTTP_ROUTE, resource.name, Route)
        owned = route if route and route.owner == resource.uid else None
        situation = Situation(
            spec=intent.spec,
            policy=intent.policy,
            plan=plan,
            background=background,
            now=now,
            generation=self._generation,
            outcome=outcome,
            blocker=blocker,
            missing=layout.missing,
            index_problem=layout.index if isinstance(layout.index, Problem) else None,
            index_trouble=layout.index.index.trouble if isinstance(layout.index, Source) else None,
            route=RouteVerdict(owned.answered, owned.refusal) if owned else None,
            scrape_interval=shared.settings.prometheus.scrape_interval,
            matchers=shared.settings.prometheus.matchers,
        )
        await self._publisher.publish(*status.describe(situation, previous), now)

    def _adopt(self, resource: Resource) -> None:
        self._generation = resource.revision
        self._intent = interpret(resource.spec, self._shared.settings)
        if searches := self._index_searches():
            self._intent = interpret(resource.spec, self._shared.settings, searches)
        self._searches = searches
        if isinstance(self._intent, Intent):
            self._shared.recent.want(self._key, self._intent.questions.recent)
            self._shared.past.want(self._key, self._intent.questions.past)

    def _index_searches(self) -> Signal | None:
        """What the retrieval stage asks Prometheus depends on another resource."""
        intent = self._intent
        source = retrieval.find(intent.spec, self._view) if isinstance(intent, Intent) else None
        return source.search_latency if isinstance(source, Source) else None

    def _with_outlook(self, snapshot: Snapshot, intent: Intent, now: float) -> Snapshot:
        forecasts, query = self._shared.forecasts, intent.questions.arrivals
        terms = Terms.of(intent.policy, self._memory)
        if terms is None or query is None:
            forecasts.forget(self._key)
            return snapshot
        workloads = frozenset(pool.name[:WORKLOAD_NAME_LENGTH] for pool in snapshot.pools)
        forecast = forecasts.follow(self._key, query, workloads, terms)
        if forecast is None:
            return replace(snapshot, history_pending=True)
        return replace(snapshot, outlook=forecast.outlook(now))
