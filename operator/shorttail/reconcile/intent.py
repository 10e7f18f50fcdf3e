"""One generation of an AIDeployment's spec, made ready for use."""

from dataclasses import dataclass, replace
from datetime import UTC
from zoneinfo import ZoneInfoNotFoundError

from pydantic import ValidationError

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem, Reason
from shorttail.api.durations import seconds
from shorttail.api.settings import Settings
from shorttail.decide.policy import Policy, resolve, resolve_fallback
from shorttail.decide.tuning import DEFAULT_TUNING, Tuning
from shorttail.explain import conditions
from shorttail.observe.metrics import peers
from shorttail.observe.metrics.queries import Queries, build_queries
from shorttail.observe.metrics.signals import Signal


@dataclass(frozen=True, slots=True)
class Intent:
    spec: AIDeploymentSpec
    policy: Policy
    queries: Queries
    blocker: Problem | None = None
    fallback: "Intent | None" = None

    @property
    def fallback_spec(self) -> AIDeploymentSpec | None:
        return self.fallback.spec if self.fallback else None

    @property
    def recent(self) -> set[str]:
        theirs = self.fallback.queries.recent if self.fallback else ()
        return {*self.queries.recent, *theirs, *peers.queries(self.spec, self.policy)}


def interpret(
    raw: dict[str, object],
    settings: Settings,
    searches: Signal | None = None,
    tuning: Tuning = DEFAULT_TUNING,
) -> Intent | Problem:
    try:
        spec = AIDeploymentSpec.model_validate(raw)
    except ValidationError as invalid:
        return conditions.invalid_spec(invalid)
    scrape_seconds, blocker = seconds(settings.prometheus.scrape_interval), None
    try:
        policy = resolve(spec, scrape_seconds, tuning=tuning)
    except ZoneInfoNotFoundError:
        policy = resolve(spec, scrape_seconds, UTC, tuning)
        blocker = Problem(
            Reason.UNKNOWN_TIME_ZONE,
            f"spec.prewarm.timeZone: {spec.prewarm.time_zone!r} is not a time zone."
            " Use an IANA name, such as Europe/Dublin.",
        )
    policy, fallback = replace(policy, may_evict=settings.evict_pods), None
    if fallback_spec := spec.for_fallback():
        own = resolve_fallback(fallback_spec, policy)
        fallback = Intent(fallback_spec, own, build_queries(fallback_spec, own, searches))
    return Intent(spec, policy, build_queries(spec, policy, searches), blocker, fallback)
