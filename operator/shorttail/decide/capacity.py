"""What one replica can serve. Load sizes a pool; latency only corrects this figure."""

from dataclasses import replace

from shorttail.decide.health import Health
from shorttail.decide.memory import Learned
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool

SAFE_PART_OF_LIMIT = 0.8


def figure(policy: Policy, learned: Learned) -> float | None:
    """Requests a second, or None until load has shown a limit."""
    if policy.capacity is not None:
        return policy.capacity
    if learned.limit is None:
        return None
    return max(learned.proven, SAFE_PART_OF_LIMIT * learned.limit)


def load_explains(policy: Policy, learned: Learned, pool: Pool) -> bool:
    """Whether the pool has more work than it could be expected to serve well."""
    if not pool.serving or pool.stalled or not pool.load.arriving:
        return False
    known_good = policy.capacity or learned.proven
    # A replica that finishes less than it used to has become slow; more of them would be slow too.
    as_fast_as_ever = pool.load.finishing / pool.serving >= SAFE_PART_OF_LIMIT * known_good
    above_known = pool.load.arriving / pool.serving > 1.1 * known_good
    return as_fast_as_ever and above_known and (known_good > 0 or pool.load.standing_queue)


def learn(policy: Policy, learned: Learned, pool: Pool, health: Health) -> Learned:
    """Narrow the bracket with a pool whose ready replicas have not changed for a while."""
    if pool.blind or not pool.serving or not pool.load.finishing:
        return learned
    served = pool.load.finishing / pool.serving
    if health.failing or pool.load.standing_queue:
        if load_explains(policy, learned, pool):
            return replace(learned, proven=min(learned.proven, 0.95 * served), limit=served)
    elif health.measured and not health.suspect and served > learned.proven:
        return replace(learned, proven=served, limit=learned.limit and max(learned.limit, served))
    return learned
