"""Pins and pauses: a person's overrides during an incident, as changes to the snapshot."""

from dataclasses import replace

from shorttail.api import overrides
from shorttail.api.overrides import Overrides
from shorttail.decide.inputs import Group, Pool, Snapshot
from shorttail.decide.replicas.windows import Schedule
from shorttail.decide.state import FALLBACK_TARGET, peer_target


def scalable(snapshot: Snapshot) -> list[str]:
    """The names that a pin of replicas may use."""
    pools = [pool.label for pool in snapshot.primary.pools if pool.in_spec]
    return pools + [overrides.FALLBACK] * bool(snapshot.fallback)


def routable(snapshot: Snapshot) -> list[str]:
    """The names that a pin of weights may use."""
    peers = [peer.region for peer in snapshot.peers]
    return scalable(snapshot) + peers if snapshot.primary.policy.routed else []


def apply(given: Overrides, snapshot: Snapshot) -> Snapshot:
    """A pin may pass the spec's maximum, which cannot be raised while GitOps reverts edits."""
    primary, *others = snapshot.groups
    if given.paused_until:
        primary = replace(primary, policy=replace(primary.policy, acting=False))
    if given.pinned_until:
        names = {pool.label: pool.name for pool in primary.pools if pool.in_spec}
        names |= {peer.region: peer_target(peer.region) for peer in snapshot.peers}
        weights = {names.get(label, FALLBACK_TARGET): w for label, w in given.weights.items()}
        primary = _with_pinned_pools(primary, given)
        primary = replace(primary, policy=replace(primary.policy, pinned_weights=weights))
        if (total := given.replicas.get(overrides.FALLBACK)) is not None:
            others = [_with_total(group, total) for group in others]
    return replace(snapshot, groups=(primary, *others))


def _with_pinned_pools(group: Group, given: Overrides) -> Group:
    pools = tuple(_fixed(pool, given.replicas.get(pool.label)) for pool in group.pools)
    if (total := given.replicas.get(overrides.TOTAL)) is not None:
        return _with_total(replace(group, pools=pools), total)
    # A pin comes on top of what the other pools may have, or it would take their replicas.
    pairs = zip(group.pools, pools, strict=True)
    extra = sum(max(0, new.min_replicas - old.min_replicas) for old, new in pairs)
    policy = replace(group.policy, max_replicas=group.policy.max_replicas + extra)
    return replace(group, policy=policy, pools=pools)


def _fixed(pool: Pool, replicas: int | None) -> Pool:
    if replicas is None or not pool.in_spec:
        return pool
    return replace(
        pool,
        min_replicas=replicas,
        max_replicas=replicas,
        pinned=True,
    )


def _with_total(group: Group, total: int) -> Group:
    """If the regions' minimums add up to more than the total, they give way."""
    too_many = sum(pool.min_replicas for pool in group.pools) > total
    pools = tuple(
        replace(
            pool, min_replicas=0 if too_many and not pool.pinned else pool.min_replicas, pinned=True
        )
        for pool in group.pools
    )
    no_windows = Schedule(group.policy.schedule.zone)
    policy = replace(group.policy, min_replicas=total, max_replicas=total, schedule=no_windows)
    return replace(group, policy=policy, pools=pools)
