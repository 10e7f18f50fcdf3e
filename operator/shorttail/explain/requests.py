"""`status.requests`: the account of requests, and how far to trust it."""

from shorttail.api.sla import Metric
from shorttail.api.status import RequestSource, RequestsStatus
from shorttail.decide.account import Account
from shorttail.explain.situation import Situation
from shorttail.explain.wording import rounded

_CANNOT_SEE = {
    RequestSource.FRONT_DOOR: "Requests that fail at the gateway.",
    RequestSource.ENGINE_HTTP: "Requests that never reach a pod, and exactly when a client left.",
    RequestSource.ENGINE_SCHEDULER: "Requests that never reach the scheduler, and in most engines"
    " clients that leave. While requests queue, demand may be higher than it reads.",
}
_NOT_THE_DOOR = (
    " The front door's count is not used: most requests go round it, or its pods have an older"
    " image, which a change to spec.frontDoor.podTemplate replaces."
)


def account(situation: Situation) -> Account:
    return Account.total(p.pool.account for p in situation.plan.all_pools if p.pool.account)


def requests_status(situation: Situation) -> RequestsStatus | None:
    source, whole = situation.background.source, account(situation)
    if source is None or situation.blind:
        return None
    waits = (Metric.TIME_TO_FIRST_TOKEN, Metric.END_TO_END)
    verdict = next((v for v in situation.plan.verdicts if v.objective.metric in waits), None)
    failed, abandoned, served = whole.errors, whole.left, whole.answered
    if verdict and verdict.objective.metric is Metric.TIME_TO_FIRST_TOKEN:
        failed, abandoned, served = whole.failed, whole.abandoned, whole.served
    on_time = late = None
    if verdict and (timed := verdict.samples.count - verdict.samples.untimed.missed) > 0:
        # A first token is timed before its request ends, so shares carry over, and not counts.
        on_time = _count(
            served * verdict.samples.surely_within(verdict.objective.threshold) / timed
        )
        late = _count(served * (verdict.over - verdict.samples.untimed.missed) / timed)
    bypassed = situation.spec.front_door and source is not RequestSource.FRONT_DOOR
    return RequestsStatus(
        source=source,
        cannot_see=_CANNOT_SEE[source] + (_NOT_THE_DOOR if bypassed else ""),
        arrived=_count(whole.ended),
        on_time=on_time,
        late=late,
        failed=_count(failed),
        refused=_count(whole.refused + whole.shed),
        abandoned=_count(abandoned),
    )


def _count(requests: float) -> int:
    return round(rounded(requests))
