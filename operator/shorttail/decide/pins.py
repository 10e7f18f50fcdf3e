"""An incident's overrides, as changes to what `decide` is given."""

from dataclasses import replace

from shorttail.api import overrides
from shorttail.api.overrides import Overrides
from shorttail.decide.outlets import peer_key
from shorttail.decide.policy import Policy
from shorttail.decide.snapshot import Pool, Snapshot
from shorttail.decide.traffic import FALLBACK
from shorttail.decide.windows import Schedule


def scalable(snapshot: Snapshot) -> list[str]:
    pools = [pool.label for pool in snapshot.pools if pool.in_spec]
    return pools + [overrides.FALLBACK] * bool(snapshot.fallback)


def routable(policy: Policy, snapshot: Snapshot) -> list[str]:
    return scalable(snapshot) + [peer.region for peer in snapshot.peers] if policy.routed else []


def apply(given: Overrides, policy: Policy, snapshot: Snapshot) -> tuple[Policy, Snapshot]:
    """A pin may pass the spec's maximum, which cannot be raised while GitOps reverts edits."""
    if given.paused_until:
        policy = replace(policy, acting=False)
    if not given.pinned_until:
        return policy, snapshot
    keys = {pool.label: pool.name for pool in snapshot.pools if pool.in_spec}
    keys |= {peer.region: peer_key(peer.region) for peer in snapshot.peers}
    weights = {keys.get(label, FALLBACK): weight for label, weight in given.weights.items()}

    pools = tuple(_fixed(pool, given.replicas.get(pool.label)) for pool in snapshot.pools)
    if (total := given.replicas.get(overrides.TOTAL)) is not None:
        policy, pools = _in_total(policy, pools, total)
    # A pin comes on top of what the other pools may have, or it would take their replicas.
    extra = sum(
        max(0, new.min_replicas - old.min_replicas)
        for old, new in zip(snapshot.pools, pools, strict=True)
    )
    policy = replace(
        policy, max_replicas=policy.max_replicas + extra * (total is None), pinned_weights=weights
    )
    small = snapshot.fallback
    if small and policy.fallback and (total := given.replicas.get(overrides.FALLBACK)) is not None:
        fallback, theirs = _in_total(policy.fallback, small.pools, total)
        policy, small = replace(policy, fallback=fallback), replace(small, pools=theirs)
    return policy, replace(snapshot, pools=pools, fallback=small)


def _fixed(pool: Pool, replicas: int | None) -> Pool:
    if replicas is None or not pool.in_spec:
        return pool
    return replace(pool, min_replicas=replicas, max_replicas=replicas, pinned=True)


def _in_total(
    policy: Policy, pools: tuple[Pool, ...], total: int
) -> tuple[Policy, tuple[Pool, ...]]:
    crowded = sum(pool.min_replicas for pool in pools) > total
    fixed = replace(
        policy, min_replicas=total, max_replicas=total, schedule=Schedule(policy.schedule.zone)
    )
    return fixed, tuple(
        replace(
            pool, min_replicas=0 if crowded and not pool.pinned else pool.min_replicas, pinned=True
        )
        for pool in pools
    )
