"""Which GPUBudget each of a resource's pools belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shorttail.api.conditions import Reason
from shorttail.api.gpubudget import Member, Spare
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import Cluster, Key, View
from shorttail.observe.cache.records import GpuBudget, listing
from shorttail.observe.pools import Site


@dataclass(frozen=True, slots=True)
class Entry:
    """One item of a budget's spec.members."""

    budget: Key
    version: tuple[str, int]
    """The budget's uid and generation, as `number` means nothing in another."""
    number: int


@dataclass(frozen=True, slots=True)
class Listing:
    """An entry that names the resource, and what comes of it."""

    entry: Entry
    pools: tuple[str, ...]
    """Those that the entry governs."""
    warm_spare: bool
    disputed: frozenset[str]
    """Those that another entry of equal standing names too. The older budget governs them."""
    trouble: Reason | None
    governed_elsewhere: tuple[str, ...]
    """Pools that it names and an older budget governs. Their GPUs are not free."""


def listings(sites: Sequence[Site], home: str, view: View) -> tuple[Listing, ...]:
    """`home` is the operator's namespace. Its budgets win over those of the resource's own."""
    entries = list(_entries(sites, home, view))
    found = []
    for at, (entry, named, warm) in enumerate(entries):
        with_gpus = [s.pool.name for s in named if s.gpu_use and s.gpu_use.per_replica]
        taken: set[str] = set()
        disputed: set[str] = set()
        elsewhere: set[str] = set()
        for other_at, (other, theirs, _) in enumerate(entries):
            both = {site.pool.name for site in theirs}.intersection(with_gpus)
            if other_at < at:
                taken |= both
            if other_at != at and other.budget.namespace == entry.budget.namespace:
                disputed |= both
                if other_at < at and other.budget != entry.budget:
                    elsewhere |= both
        troubles = {
            Reason.MEMBER_NOT_FOUND: not named,
            Reason.MEMBER_HAS_NO_GPUS: not with_gpus,
            Reason.IN_TWO_BUDGETS: disputed,
            Reason.OVERRIDDEN: taken,
        }
        trouble = next((reason for reason, applies in troubles.items() if applies), None)
        pools = tuple(name for name in with_gpus if name not in taken)
        found.append(
            Listing(entry, pools, warm, frozenset(disputed), trouble, tuple(sorted(elsewhere)))
        )
    return tuple(found)


def _entries(
    sites: Sequence[Site], home: str, view: View
) -> Iterator[tuple[Entry, list[Site], bool]]:
    """The strongest first, each with the pools that it names and whether it warms spare GPUs."""
    for where in dict.fromkeys((home, view.reader.namespace)):
        for budget, number, member in naming(view.reader, where, view.cluster, view.reader):
            key, version = Key(kinds.GPU_BUDGET, where, budget.name), (budget.uid, budget.revision)
            named = [
                site
                for site in sites
                if member.variant in (None, site.pool.variant)
                and member.region in (None, site.pool.region)
            ]
            warm = budget.parsed is not None and budget.parsed.spare is Spare.WARM
            yield Entry(key, version, number), named, warm


def naming(
    resource: Key, where: str, cluster: Cluster, reader: Key
) -> Iterator[tuple[GpuBudget, int, Member]]:
    """The entries for an AIDeployment in the budgets of one namespace, the oldest budget first."""
    _, namespace, name = resource
    group = cluster.group(Key(kinds.GPU_BUDGET, where, listing(namespace, name)), reader)
    budgets = (each for each in group if isinstance(each, GpuBudget) and not each.deleting)
    for budget in sorted(budgets, key=lambda each: (each.created, each.name)):
        for number, member in enumerate(budget.parsed.members if budget.parsed else ()):
            if (member.namespace or where, member.name) == (namespace, name):
                yield budget, number, member
