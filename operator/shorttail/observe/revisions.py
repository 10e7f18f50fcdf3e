"""The revision that a resource's pools run, and the pod that tries another."""

from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from shorttail.api import names
from shorttail.api.conditions import Problem, Reason
from shorttail.api.revisions import Revision
from shorttail.decide.pods import TrialPod
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Deployment, Pod, Resource


@dataclass(frozen=True, slots=True)
class Written:
    """What the primary's pools have been told to run."""

    revisions: list[Revision]
    """The largest pool's is first. They differ only while a write is outstanding."""
    previous: set[str]
    """The names of the revisions that they had before."""
    rolling_out: bool
    cannot_start: bool
    """A rollout is under way, and its pods fail."""


def written(resource: Resource, view: View) -> Written:
    owned = view.group(kinds.DEPLOYMENT, resource.uid, Deployment)
    pools = sorted((each for each in owned if each.role is None), key=lambda each: -each.replicas)
    found, rolling_out, cannot_start = [], False, False
    for text in dict.fromkeys(pool.pod_fields for pool in pools):
        with suppress(ValidationError):
            found.append(Revision.model_validate_json(text or ""))
    for pool in pools:
        pods = [pod for pod in view.group(kinds.POD, pool.name, Pod) if not pod.leaving]
        if len({pod.template for pod in pods}) > 1:
            newest, rolling_out = max(pods, key=lambda pod: pod.created_at), True
            failing = newest.obstacle and newest.obstacle.reason is Reason.POD_FAILING
            cannot_start |= not newest.first_ready_at and bool(failing or newest.restarts)
    previous = {pool.previous_revision for pool in pools if pool.previous_revision}
    return Written(found, previous, rolling_out, cannot_start)


def trial_of(pool: str, view: View) -> tuple[TrialPod | None, list[Pod]]:
    """A pool's trial pod if it has one, and all that it has lately had."""
    name = names.trial_name(pool)
    pods, deployment = (
        view.group(kinds.POD, name, Pod),
        view.get(kinds.DEPLOYMENT, name, Deployment),
    )
    if deployment is None:
        return None, pods
    present = (pod for pod in pods if not pod.leaving)
    if pod := max(present, key=lambda pod: pod.created_at, default=None):
        was_ready = pod.first_ready_at is not None and not pod.ready
        return TrialPod(pod.template, pod.restarts, pod.obstacle, was_ready), pods
    failure = deployment.failure
    if failure and "exceeded quota" in failure.message:
        failure = Problem(Reason.UNSCHEDULABLE, failure.message)
    return TrialPod(None, obstacle=failure), pods
