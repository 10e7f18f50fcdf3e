"""Which GPUBudget each of a resource's pools belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shorttail.api.conditions import Reason
from shorttail.api.gpubudget import Spare
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import Key, View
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
            taken |= both if other_at < at else set()
            equal = other_at != at and other.budget.namespace == entry.budget.namespace
            disputed |= both if equal else set()
            elsewhere |= both if equal and other_at < at and other.budget != entry.budget else set()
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
    _, namespace, name = view.reader
    for where in dict.fromkeys((home, namespace)):
        group = Key(kinds.GPU_BUDGET, where, listing(namespace, name))
        budgets = (b for b in view.cluster.group(group, view.reader) if isinstance(b, GpuBudget))
        for budget in sorted(budgets, key=lambda each: (each.created, each.name)):
            if budget.deleting or not (spec := budget.parsed):
                continue
            key, version = Key(kinds.GPU_BUDGET, where, budget.name), (budget.uid, budget.revision)
            for number, member in enumerate(spec.members):
                if (member.namespace or where, member.name) == (namespace, name):
                    named = [
                        site
                        for site in sites
                        if member.variant in (None, site.pool.variant)
                        and member.region in (None, site.pool.region)
                    ]
                    yield Entry(key, version, number), named, spec.spare is Spare.WARM
