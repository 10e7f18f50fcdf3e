"""The revision that a resource's pools run, and the pod that tries another."""

from contextlib import suppress

from pydantic import ValidationError

from shorttail.api import names
from shorttail.api.revisions import Revision
from shorttail.decide.pods import TrialPod
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import View
from shorttail.observe.cache.records import Deployment, Pod, Resource


def written(resource: Resource, view: View) -> list[Revision]:
    """Of the primary's pools, the largest first. They differ only while a write is outstanding."""
    owned = view.group(kinds.DEPLOYMENT, resource.uid, Deployment)
    pools = sorted((each for each in owned if each.role is None), key=lambda each: -each.replicas)
    found = []
    for text in dict.fromkeys(pool.pod_fields for pool in pools):
        with suppress(ValidationError):
            found.append(Revision.model_validate_json(text or ""))
    return found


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
        return TrialPod(pod.template, pod.restarts, pod.obstacle), pods
    return TrialPod(None, obstacle=deployment.failure), pods
