"""An AIDeployment's side of its GPUBudgets."""

from collections.abc import Iterator
from dataclasses import replace

from shorttail.act.writes import Scale
from shorttail.decide.gpus.allotment import Allotment, Extra
from shorttail.decide.inputs import Snapshot
from shorttail.decide.plan import Plan
from shorttail.decide.remedies.state import Remedies
from shorttail.observe import gpubudgets
from shorttail.observe.cache.cluster import View
from shorttail.observe.gpus import GpuUse
from shorttail.observe.pools import Layout
from shorttail.reconcile.board import PoolRequest, Request
from shorttail.reconcile.shared import Shared


class Membership:
    def __init__(self, shared: Shared, view: View) -> None:
        self._board, self._home, self._view = shared.board, shared.home, view
        self.listings: tuple[gpubudgets.Listing, ...] = ()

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

    def post(self, plan: Plan, layout: Layout) -> None:
        if not self.listings:
            self._board.leave(self._view.reader)
            return
        uses = {site.pool.name: site.gpu_use for site in layout.all_sites}
        pools = {
            name: PoolRequest(each.gpu_claim, use, _extras(name, use, plan.state.remedies))
            for each in plan.all_pools
            if each.gpu_claim and (use := uses[name := each.pool.name])
        }
        self._board.post(self._view.reader, Request(self.listings, pools))

    def withdraw(self) -> None:
        self._board.post(self._view.reader, None)

    def leave(self) -> None:
        self._board.leave(self._view.reader)


def _extras(pool: str, use: GpuUse, remedies: Remedies) -> dict[Extra, tuple[int, int]]:
    current, trial, extras = remedies.of(pool).current, remedies.running_trial, {}
    if use.rollout_pods:
        extras[Extra.ROLLOUT] = use.rollout_pods, use.rollout_pods
    if trial and trial.pool == pool and not trial.borrows_replica:
        extras[Extra.TRIAL] = int(not trial.awaits_gpu), 1
    if current:
        extras[Extra.REPLACEMENT] = int(current.surge), 1
    return extras


def spare_taken_back(plan: Plan, layout: Layout) -> Iterator[Scale]:
    """The only writes to a resource that is paused, blocked or in Observe mode."""
    sites = {site.pool.name: site for site in layout.all_sites}
    for each in plan.all_pools:
        site, claim = sites[each.pool.name], each.gpu_claim
        if claim and site.target and (taken := each.pool.replicas - claim.replicas) > 0:
            yield Scale(site.target.name, site.pool.replicas - taken, site.kind, site.pool.name)
