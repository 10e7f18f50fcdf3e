"""What each pool needs: replicas for its own share, and for what it takes from others."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from shorttail.api.conditions import Reason
from shorttail.decide import traffic
from shorttail.decide.orders import Need, Order
from shorttail.decide.policy import Policy
from shorttail.decide.sizing import Sizing, replicas_for
from shorttail.decide.snapshot import Pool
from shorttail.decide.traffic import Supply, Weights

OVERDUE_LEAD_TIMES = 2


def steered(policy: Policy, pools: tuple[Pool, ...]) -> bool:
    """Whether Shorttail says where traffic goes. If not, each pool is sized for what it gets."""
    return policy.routed or len(pools) == 1


def assess(
    supply: Supply,
    weights: Weights | None,
    is_steered: bool,
    demand: float,
    planned: float,
    slow: Mapping[str, float],
    stuck: Mapping[str, int],
    pinned: bool,
) -> dict[str, Need]:
    """`planned` is demand with its headroom. `slow` has the limits that others should cover for."""
    cover = (
        traffic.intended(replace(supply, limits=slow), stuck) if weights and (slow or stuck) else {}
    )
    if weights and pinned:
        cover = {name: weight / 100 for name, weight in weights.items()}
    needs, in_use = {}, bool(demand or any(supply.home.values()))
    for pool in supply.pools:
        carried = covered = 0.0
        if weights:
            carried, covered = weights[pool.name] / 100, cover.get(pool.name, 0)
        elif demand and not is_steered:
            carried = covered = (pool.load.arriving or 0) / demand
        # Traffic that spills over only keeps replicas. The pool that should have it orders more.
        carrying = max(replicas_for(carried * demand, supply.capacity), int(carried > 0 and in_use))
        carrying = min(pool.replicas, carrying)
        if pool.name in supply.home:
            covering = (
                replicas_for(covered * planned, supply.capacity, pool.replicas) * pool.in_spec
            )
            covering = min(covering, stuck.get(pool.name, covering), pool.max_replicas)
            minimum = pool.min_replicas if pool.in_spec else 0
            needs[pool.name] = Need(minimum, carrying, covering, supply.home[pool.name])
            continue
        if not weights and (pool.managed or not carried):
            # With no route to drain it, a pool leaves once its successors are warm.
            warm = sum(other.ready for other in supply.eligible)
            carrying = min(pool.replicas, max(0, sum(supply.home.values()) - warm))
        minimum = 0 if pool.managed else min(pool.min_replicas, pool.replicas)
        needs[pool.name] = Need(minimum, carrying, covering=0, home=0, leaving=True)
    return needs if pinned else _without_idle_growth(needs, supply, slow)


def _without_idle_growth(
    needs: dict[str, Need], supply: Supply, slow: Collection[str]
) -> dict[str, Need]:
    """A slow pool does not grow for a share that others have been given replicas to serve."""
    elsewhere = sum(max(0, n.covering - n.home) for name, n in needs.items() if name not in slow)
    for pool in (pool for pool in supply.eligible if pool.name in slow):
        need = needs[pool.name]
        spared = min(elsewhere, max(0, need.home - pool.replicas))
        needs[pool.name], elsewhere = replace(need, home=need.home - spared), elsewhere - spared
    return needs


def reason(need: Need, order: Order, size: Sizing, is_steered: bool) -> Reason:
    if need.leaving:
        return Reason.LEAVING_REGION
    if order.replicas > max(need.home, need.covering, need.pending or 0):
        return Reason.HOLDING
    if order.replicas > max(need.home, need.pending or 0):
        return Reason.TAKING_OVER if is_steered else Reason.DEMAND
    return Reason.MINIMUM if order.replicas == need.minimum else size.reason


def is_stuck(pool: Pool, lead_seconds: float, now: float) -> bool:
    """It lacks replicas and, unlike during a cold start, waiting will not mend that."""
    overdue = now - (pool.loading_since or now) > OVERDUE_LEAD_TIMES * lead_seconds
    failing = pool.obstacle is not None and not pool.unschedulable
    return pool.serving < max(1, pool.replicas) and bool(failing or pool.stalled or overdue)
