"""An AIDeployment's side of its GPUBudgets."""

from collections.abc import Iterator
from dataclasses import replace

from shorttail.act.writes import Scale
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.decide.gpus.allotment import Allotment, Extra
from shorttail.decide.inputs import Pool, Snapshot
from shorttail.decide.plan import Plan
from shorttail.decide.remedies.state import Remedies
from shorttail.observe import gpubudgets
from shorttail.observe.cache.cluster import View
from shorttail.observe.gpus import GpuUse, asked_for
from shorttail.observe.pools import Layout
from shorttail.reconcile.board import ExtraPod, PoolRequest, Request
from shorttail.reconcile.shared import Shared


class Membership:
    def __init__(self, shared: Shared, view: View) -> None:
        self._board, self._home, self._view = shared.board, shared.home, view
        self.listings: tuple[gpubudgets.Listing, ...] = ()
        self._sizes: dict[str, tuple[int, ...]] = {}

    def survey(self, layout: Layout) -> None:
        self.listings = gpubudgets.listings(layout.all_sites, self._home, self._view)

    def with_allotments(self, snapshot: Snapshot) -> Snapshot:
        allotments = {
            pool: Allotment(
                f"{each.entry.budget.namespace}/{each.entry.budget.name}",
                each.entry.number,
                each.warm_spare,
                pool in each.disputed,
                self._board.answer_for(each.entry.budget, self._view.reader, pool),
            )
            for each in self.listings
            for pool in each.pools
        }
        if not allotments:
            return snapshot
        groups = (
            replace(g, pools=tuple(replace(p, allotment=allotments.get(p.name)) for p in g.pools))
            for g in snapshot.groups
        )
        return replace(snapshot, groups=tuple(groups))

    def post(self, plan: Plan, layout: Layout, asked: AIDeploymentSpec) -> None:
        """`asked` is the spec as it was written, with any revision that is being tried."""
        if not self.listings:
            self._board.leave(self._view.reader)
            return
        uses, pools = {site.pool.name: site.gpu_use for site in layout.all_sites}, {}
        for each in plan.all_pools:
            if each.gpu_claim and (use := uses[each.pool.name]):
                use = self._with_known_size(each.pool.name, use)
                extras = _extras(each.pool, use, plan.state.remedies, asked)
                pools[each.pool.name] = PoolRequest(each.gpu_claim, use, extras)
        self._board.post(self._view.reader, Request(self.listings, pools))

    def _with_known_size(self, pool: str, use: GpuUse) -> GpuUse:
        """Otherwise a large replica would be granted as a small one each time the pool is empty."""
        sizes = [use.footprint.pod_gpus, *([] if use.size_is_sure else [self._sizes.get(pool, ())])]
        self._sizes[pool] = size = max(sizes, key=sum)
        return replace(use, footprint=replace(use.footprint, pod_gpus=size))

    def withdraw(self) -> None:
        self._board.post(self._view.reader, None)

    def leave(self) -> None:
        self._board.leave(self._view.reader)


def _extras(
    pool: Pool, use: GpuUse, remedies: Remedies, asked: AIDeploymentSpec
) -> dict[Extra, ExtraPod]:
    current, trial, extras = remedies.of(pool.name).current, remedies.running_trial, {}
    if trial and trial.pool == pool.name and not trial.borrows_replica:
        gpus = asked_for(asked.model, pool) or use.per_replica
        extras[Extra.TRIAL] = ExtraPod(gpus, exists=not trial.awaits_gpu)
    if current:
        extras[Extra.REPLACEMENT] = ExtraPod(use.per_replica, exists=current.surge)
    return extras


def spare_taken_back(plan: Plan, layout: Layout) -> Iterator[Scale]:
    """The only writes to a resource that is paused, blocked or in Observe mode."""
    sites = {site.pool.name: site for site in layout.all_sites}
    for each in plan.all_pools:
        site, claim = sites[each.pool.name], each.gpu_claim
        if claim and site.target and (taken := each.pool.replicas - claim.replicas) > 0:
            yield Scale(site.target.name, site.pool.replicas - taken, site.kind, site.pool.name)
