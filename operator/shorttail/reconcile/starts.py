"""Times the phases of each pool's latest cold start."""

import httpx

from shorttail import warmup
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.status import AIDeploymentStatus, StartStatus
from shorttail.api.times import moment
from shorttail.explain import starts
from shorttail.observe.cache.records import Pod
from shorttail.observe.pools import Layout, Site
from shorttail.reconcile.asking import get_json

_TIMEOUT_SECONDS = 1


class Starts:
    def __init__(self, http: httpx.AsyncClient, stored: AIDeploymentStatus) -> None:
        self._http = http
        self.latest = {pool.name: pool.last_start for pool in stored.pools if pool.last_start}
        """The latest cold start of each pool."""

    async def update(self, spec: AIDeploymentSpec, layout: Layout) -> None:
        found = {site.pool.name: await self._latest_of(spec, site) for site in layout.all_sites}
        self.latest = {pool: start for pool, start in found.items() if start}

    async def _latest_of(self, spec: AIDeploymentSpec, site: Site) -> StartStatus | None:
        known = self.latest.get(site.pool.name)
        since = moment(known.ready_at) if known else 0
        # A pod that the operator did not see load may only have recovered from a failed probe.
        trusted = (pod for pod in site.pods if not pod.restarts and (pod.witnessed or not known))
        new = [pod for pod in trusted if pod.started_at and (pod.first_ready_at or 0) > since]
        if not new:
            return known
        pod = max(new, key=lambda pod: (pod.first_ready_at, -pod.created_at))
        timings = (
            await self._ask_sidecar(pod) if spec.prewarm.requests and site.pool.managed else None
        )
        moments = (
            pod.created_at,
            pod.scheduled_at or 0,
            pod.started_at or 0,
            pod.first_ready_at or 0,
        )
        model = spec.fallback if site.pool.fallback and spec.fallback else spec.model
        return starts.describe(pod.name, moments, timings, model)

    async def _ask_sidecar(self, pod: Pod) -> tuple[float, float] | None:
        """Only the warm-up sidecar knows where loading ended and warming up began."""
        if not pod.address:
            return None
        match await get_json(
            self._http, pod.address, warmup.PORT, warmup.TIMINGS_PATH, _TIMEOUT_SECONDS
        ):
            case {"loadedAt": float(loaded_at), "warmAt": float(warm_at)} if loaded_at <= warm_at:
                return loaded_at, warm_at
        return None
