"""The pools that a spec asks for, before the cluster is looked at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec, Region
from shorttail.api.model import ScaleTarget, Variant, Workload
from shorttail.api.routing import BackendRef
from shorttail.decide.inputs import Pool
from shorttail.decide.policy import bounded_rate
from shorttail.decide.tuning import Tuning
from shorttail.observe.workloads import deployment


@dataclass(frozen=True, slots=True)
class Wanted:
    pool: Pool
    target: ScaleTarget
    service: str | None
    port: int | None = None
    backend: BackendRef | None = None

    @classmethod
    def managed(cls, pool: Pool, backend: BackendRef | None = None) -> "Wanted":
        return cls(pool, deployment(pool.name), pool.name, None, backend)


def pools(owner: str, spec: AIDeploymentSpec, *, fallback: bool) -> list[Wanted]:
    """For a fallback, `owner` is what the names of its pools start with."""
    regions = {region.name: region for region in spec.local_regions}
    if spec.model.existing:
        return list(_existing(spec, regions))
    if spec.model.workloads:
        found = [_workload(spec, each, regions, fallback) for each in spec.model.workloads]
    else:
        found = [
            each for name in regions or [None] for each in _managed(owner, spec, name, regions)
        ]
    # Within a region the preferred come first, as a front door's first port is for the first.
    order = [each.pool.region for each in found]
    found.sort(key=lambda each: (order.index(each.pool.region), each.pool.variant_priority))
    # With no regions, one replica is guaranteed, so that a new pool can start at the maximum.
    least: dict[str | None, int] = {name: each.min_replicas for name, each in regions.items()}
    least = least or ({None: min(1, spec.model.replicas.min)} if spec.model.image else {})
    for region, replicas in least.items():
        found = _with_minimum(found, region, replicas)
    return found


def _existing(spec: AIDeploymentSpec, regions: dict[str, Region]) -> Iterator[Wanted]:
    for entry in spec.model.existing or ():
        region, target = regions.get(entry.region or ""), deployment(entry.deployment)
        least = region.min_replicas if region else min(1, spec.model.replicas.min)
        pool = replace(_in_region(entry.deployment, entry.region, region), min_replicas=least)
        backend = entry.backend_ref or (region.backend_ref if region else None)
        yield Wanted(_adopted(pool, target), target, entry.service, entry.port, backend)


def _workload(
    spec: AIDeploymentSpec, entry: Workload, regions: dict[str, Region], fallback: bool
) -> Wanted:
    entries, region = spec.model.workloads or [], regions.get(entry.region or "")
    # A queue moves requests among the pools of its own region.
    ways_in = {(e.region or "") if spec.queue else e.service for e in entries}
    shared = len(ways_in) == 1 and None not in ways_in
    least = 0 if spec.routing or shared else min(1, spec.model.replicas.min)
    pool = _as_variant(_in_region(entry.name, entry.region, region), entry, spec, least)
    pool = replace(pool, entry=entries[0].name if shared else None)
    if fallback:
        pool = replace(pool, variant=None, capacity_rps=None)
    target = entry.scale_target_ref
    return Wanted(_adopted(pool, target), target, entry.service, entry.port, entry.backend_ref)


def _managed(
    owner: str, spec: AIDeploymentSpec, name: str | None, regions: dict[str, Region]
) -> Iterator[Wanted]:
    region, shared = regions.get(name or ""), names.pool_name(owner, name)
    base = replace(_in_region(shared, name, region), entry=shared)
    if not spec.model.variants:
        yield Wanted.managed(base, region.backend_ref if region else None)
    for variant in spec.model.variants or ():
        pool = replace(base, name=names.variant_pool_name(owner, name, variant.name))
        yield Wanted.managed(_as_variant(pool, variant, spec, 0))


def _in_region(name: str, region_name: str | None, region: Region | None) -> Pool:
    most = (region and region.max_replicas) or Tuning.UNLIMITED_REPLICAS
    priority = region.priority if region else 0
    return Pool(name, region_name, priority, max_replicas=most, region_max_replicas=most)


def _adopted(pool: Pool, target: ScaleTarget) -> Pool:
    return replace(pool, managed=False, workload=f"{target.kind}/{target.name}")


def _as_variant(pool: Pool, given: Variant | Workload, spec: AIDeploymentSpec, least: int) -> Pool:
    most = min(pool.max_replicas, given.max_replicas or pool.max_replicas)
    rps = spec.model.capacity_of(given.name).requests_per_second
    return replace(
        pool,
        variant=given.name,
        variant_priority=given.priority,
        capacity_rps=bounded_rate(rps) if rps else None,
        min_replicas=min(most, least if given.min_replicas is None else given.min_replicas),
        max_replicas=most,
    )


def _with_minimum(found: Sequence[Wanted], region: str | None, replicas: int) -> list[Wanted]:
    """What a region's pools lack of its minimum goes evenly to the preferred ones."""
    near = [each.pool for each in found if each.pool.region == region]
    least = {pool.name: pool.min_replicas for pool in near}
    for _ in range(replicas - sum(least.values())):
        if roomy := [pool for pool in near if least[pool.name] < pool.max_replicas]:
            least[min(roomy, key=lambda p: (p.variant_priority, least[p.name])).name] += 1
    return [
        replace(each, pool=replace(each.pool, min_replicas=least[each.pool.name]))
        if each.pool.name in least
        else each
        for each in found
    ]
