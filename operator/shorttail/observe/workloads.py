"""The workload behind a pool, of whatever kind, and its replicas.

A replica may be several pods. Only its leader takes requests and is scraped, so it stands for all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shorttail.api.conditions import Problem, Reason
from shorttail.api.model import ScaleTarget
from shorttail.kube import kinds
from shorttail.kube.kinds import Kind
from shorttail.observe import selectors
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import TEAMS_PODS, Deployment, Pod, Service, replica_pods

WATCHED = {(k.api_version, k.name): k for k in (kinds.DEPLOYMENT, kinds.STATEFUL_SET)}
"""Any other kind is known only by its /scale, which cannot be watched."""


@dataclass(frozen=True, slots=True)
class Lookup:
    """What came of reading the /scale of a kind that is not watched."""

    kind: Kind | None = None
    problem: Problem | None = None


Lookups = Mapping[ScaleTarget, Lookup]


@dataclass(frozen=True, slots=True)
class Found:
    kind: Kind
    record: Deployment | None
    pods: list[Pod]
    problem: Problem | None


def deployment(name: str) -> ScaleTarget:
    kind = kinds.DEPLOYMENT
    return ScaleTarget.model_construct(api_version=kind.api_version, kind=kind.name, name=name)


def find(target: ScaleTarget, service: str | None, lookups: Lookups, view: View) -> Found:
    if kind := WATCHED.get((target.api_version, target.kind)):
        record = view.get(kind, target.name, Deployment)
        group = target.name if kind is kinds.DEPLOYMENT else replica_pods(target.name)
        pods = view.group(kinds.POD, group, Pod)
        return Found(kind, record, pods, None if record else not_found(target))
    lookup = lookups.get(target) or Lookup()
    record = view.get(lookup.kind, target.name, Deployment) if lookup.kind else None
    pods = _leaders(record.selector, service, view) if record and record.selector else []
    if record and (present := [pod for pod in pods if not pod.leaving]):
        newest = max(present, key=lambda pod: pod.created_at).template
        rolled_out = all(pod.template == newest for pod in present)
        record = replace(record, pod_kind=newest or None, rolled_out=rolled_out)
    return Found(lookup.kind or kinds.DEPLOYMENT, record, pods, lookup.problem)


def not_found(target: ScaleTarget) -> Problem:
    is_deployment = target.kind == kinds.DEPLOYMENT.name
    return Problem(
        Reason.DEPLOYMENT_NOT_FOUND if is_deployment else Reason.WORKLOAD_NOT_FOUND,
        f"There is no {target.kind} {target.name} in this namespace."
        " Create it, or correct the name.",
    )


def _leaders(selector: str, service: str | None, view: View) -> list[Pod]:
    """Where a workload's selector takes in its workers too, the Service's tells them apart."""
    found = view.get(kinds.SERVICE, service, Service) if service else None
    serving = found.selector.items() if found else {}.items()
    return [
        _with_workers(pod, view)
        for pod in view.group(kinds.POD, TEAMS_PODS, Pod)
        if (labels := dict(pod.labels)).items() >= serving and selectors.matches(selector, labels)
    ]


def _with_workers(leader: Pod, view: View) -> Pod:
    """A LeaderWorkerSet keeps each leader's workers in a StatefulSet of the leader's name."""
    leader = replace(leader, workers=tuple(view.group(kinds.POD, replica_pods(leader.name), Pod)))
    if not (workers := [pod for pod in leader.workers if not pod.leaving]):
        return leader
    pods = (leader, *workers)
    return replace(
        leader,
        node=leader.node if leader.ready or all(pod.node for pod in workers) else None,
        obstacle=next((pod.obstacle for pod in pods if pod.obstacle), None),
        scheduled_at=max(pod.scheduled_at or 0 for pod in pods) or None,
        started_at=max(pod.started_at or 0 for pod in pods) or None,
    )
