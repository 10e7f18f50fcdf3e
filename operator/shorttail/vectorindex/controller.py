"""Observe, decide and act for one VectorIndex."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import ValidationError

from shorttail.act.manifests import Owner
from shorttail.api import names
from shorttail.api.conditions import Problem, Reason, shortened
from shorttail.api.durations import seconds
from shorttail.api.vectorindex import VectorIndexSpec, VectorIndexStatus
from shorttail.decide.histogram import Samples
from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.explain import conditions
from shorttail.explain.events import Event
from shorttail.kube import kinds
from shorttail.kube.client import ApiError
from shorttail.observe import pools, searches, stores
from shorttail.observe.cache.cluster import Key
from shorttail.observe.cache.records import Resource
from shorttail.observe.metrics import evidence, promql
from shorttail.observe.metrics.queries import Buckets
from shorttail.reconcile.controller import Controller
from shorttail.reconcile.shared import Shared
from shorttail.vectorindex import decide, manifests, observe, status
from shorttail.vectorindex.decide import IndexCopy, Standing


class VectorIndexController(Controller[VectorIndexStatus]):
    def __init__(self, shared: Shared, key: Key, resource: Resource, now: float) -> None:
        super().__init__(shared, key, resource, now, VectorIndexStatus, status.states)
        self._standings: dict[str, Standing] | None = None
        self._span = DEFAULT_TUNING.load_window_seconds(
            seconds(shared.settings.prometheus.scrape_interval)
        )
        self._generation: int | None = None

    async def _run_pass(
        self, resource: Resource, previous: VectorIndexStatus, now: float
    ) -> tuple[VectorIndexStatus, list[Event]] | Problem | None:
        spec, view = self._spec, self._view
        if isinstance(spec, Problem):
            return spec
        was = status.from_status(previous, now) if self._standings is None else self._standings

        copies, standings = self._judge(observe.yours(spec, view), self._lags[0], was, now)
        demand, regions, refused = observe.demand(resource, view), [], set()
        if spec.read_replicas:
            yours = list(standings.values())
            regions = decide.replica_regions(demand, spec.allowed_regions, yours)
            refused = set(decide.replica_regions(demand, None, yours)) - set(regions)
        ours = [observe.replica(resource.name, region, spec, view) for region in regions]
        ours = [await self._with_refusal(copy) for copy in ours]
        ours, their_standings = self._judge(ours, self._lags[1], was, now)
        copies, standings = copies + ours, standings | their_standings
        readers = {*demand.kept, *(r for standing in standings.values() for r in standing.regions)}
        targets = {region: decide.target(region, copies, standings) for region in sorted(readers)}

        owner = Owner(self._key.namespace, resource.name, resource.uid, kinds.VECTOR_INDEX)
        settings = self._shared.settings
        port = observe.address_port(spec, copies[0], previous)
        as_told = [replace(copies[0], port=port), *copies[1:]]
        due = list(manifests.needed(owner, spec, settings, as_told, regions, targets, view))
        # One name that is taken must not stop the other regions' reads from moving.
        taken = {
            w.name: p for w in due if (p := pools.name_taken(resource, [(w.kind, w.name)], view))
        }
        outcome = await self._writer.send((w for w in due if w.name not in taken), now)
        failure = next(iter(taken.values()), outcome.failure)
        targets = {
            r: c for r, c in targets.items() if names.read_service(resource.name, r) not in taken
        }
        self._standings = standings
        # A restart must not look like an outage, so with no news the stored status stands.
        if self._shared.recent.awaits_first_results(self._key) and (
            previous.observed_generation == resource.revision
            and [(c.service, c.ready) for c in copies]
            == [(c.service, c.ready) for c in previous.copies]
        ):
            return None

        situation = status.IndexSituation(
            namespace=self._key.namespace,
            name=resource.name,
            generation=resource.revision,
            copies=copies,
            standings=standings,
            targets=targets,
            port=port,
            refused_regions=refused,
            searches=self._searches(copies, targets),
            failure=failure,
            now=now,
        )
        described, new_events = status.describe(situation, previous)
        self.gauges = list(status.samples(situation, described))
        return described, new_events

    def adopt(self, resource: Resource) -> None:
        if resource.revision != self._generation:
            self._spec: VectorIndexSpec | Problem
            try:
                self._spec = spec = VectorIndexSpec.model_validate(resource.spec)
            except ValidationError as invalid:
                self._spec = conditions.invalid_spec(invalid)
            else:
                self._ask_about(spec)
            self._generation = resource.revision

    def _ask_about(self, spec: VectorIndexSpec) -> None:
        self._lags = [observe.lag_queries(spec, self._span, of_replicas=b) for b in (False, True)]
        self._latency = None
        queries = [query for lag in self._lags if lag for query in lag.queries]
        if signal := stores.preset_for(spec).search_latency:
            queries.append(recent := promql.bucketed(signal.names, 2 * self._span))
            self._latency = Buckets(signal.names[0].name, recent, "", signal.unit_seconds)
        self._shared.recent.want(self._key, queries)

    async def _with_refusal(self, copy: IndexCopy) -> IndexCopy:
        """Unlike a Deployment, a StatefulSet says why it has no pod only in its Events."""
        if not (uid := observe.without_a_pod(copy, self._view)):
            return copy
        query = {"fieldSelector": f"involvedObject.uid={uid},reason=FailedCreate"}
        try:
            path = kinds.EVENT.path(self._key.namespace)
            events = (await self._shared.client.request("GET", path, query=query))["items"]
        except ApiError:
            return copy
        if not events:
            return copy
        said = max(events, key=lambda event: event.get("lastTimestamp") or "").get("message")
        problem = Problem(Reason.POD_FAILING, shortened(f"Its pod cannot be created: {said}", 800))
        return replace(copy, problem=problem)

    def _judge(
        self,
        copies: Sequence[IndexCopy],
        lag: observe.LagQueries | None,
        was: Mapping[str, Standing],
        now: float,
    ) -> tuple[list[IndexCopy], dict[str, Standing]]:
        readings, namespace = self._shared.recent.readings, self._key.namespace
        measured = [observe.with_lag(copy, lag, readings, namespace) for copy in copies]
        return measured, {
            copy.key: decide.standing(copy, decide.earlier(copy, was), self._span, now)
            for copy in measured
        }

    def _searches(
        self, copies: Sequence[IndexCopy], targets: Mapping[str, IndexCopy]
    ) -> dict[str | None, Samples]:
        readings, namespace = self._shared.recent.readings, self._key.namespace
        if (source := self._latency) is None:
            return {}
        table = readings.table(source.recent, namespace)
        if isinstance(table, Problem):
            return {}
        own = {pod for copy in copies for pod in copy.pods}
        pods: dict[str | None, list[str]] = {
            region: searches.timed_by(
                table.histograms,
                region,
                searches.pods_read(target.service, target.pods, region, self._view),
                own,
                self._view,
            )
            for region, target in targets.items()
        }
        pods[None] = sorted({pod for each in pods.values() for pod in each})
        found = {
            region: evidence.gather(source, readings, namespace, evidence.these(each))
            for region, each in pods.items()
        }
        return {region: each for region, each in found.items() if isinstance(each, Samples)}
