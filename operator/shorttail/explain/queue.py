"""`status.queue`."""

from shorttail.api.durations import spell
from shorttail.api.status import QueueStatus
from shorttail.explain.situation import Situation
from shorttail.explain.wording import rounded

_WAIT_STEPS = (0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 45, 60)
"""A finer figure would have the status written every minute."""


def counts(situation: Situation) -> dict[str, float]:
    queues, pools = situation.background.queues, situation.plan.primary.pools
    return {
        "waiting": sum(each.waiting for each in queues),
        "demoted": sum(each.demoted for each in queues),
        "overflowed": sum(each.overflowed for each in queues),
        "refused": sum(each.pool.account.shed for each in pools if each.pool.account),
    }


def longest_wait(situation: Situation) -> float:
    return max(each.longest_wait_seconds for each in situation.background.queues)


def queue_status(situation: Situation) -> QueueStatus | None:
    queues, pools = situation.background.queues, [p.pool for p in situation.plan.primary.pools]
    if not queues or situation.blind:
        return None
    longest = longest_wait(situation)
    step = next((step for step in _WAIT_STEPS if longest <= step), 60 * (longest // 60 + 1))
    unlisted = [
        pool.name
        for pool, each in zip(pools, queues, strict=True)
        if pool.ready and pool.load.finishing and each.addressed_pods == 0
    ]
    note = (
        f"The front door can address no pod of {', '.join(unlisted)}, and uses the Service with no"
        " limit on concurrency. If this lasts, check the Helm value clusterDomain, and that no"
        " NetworkPolicy or mesh blocks the pods' own addresses."
    )
    return QueueStatus(
        **{name: round(rounded(count)) for name, count in counts(situation).items()},
        longest_wait=spell(step),
        concurrency=round(max(each.concurrency for each in queues)) or None,
        note=note if unlisted else None,
    )
