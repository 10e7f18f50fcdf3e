"""Whether something else scales a Deployment. Two writers would undo each other all day."""

from shorttail.api.conditions import Problem, Reason
from shorttail.decide.snapshot import Pool
from shorttail.kube import kinds
from shorttail.observe.cluster import View
from shorttail.observe.records import Deployment, Record, Resource, scaling


def find(resource: Resource, pool: Pool, view: View) -> Problem | None:
    group = scaling(pool.name)
    # KEDA works through an HPA of its own, which is not the one to delete.
    for kind in (kinds.SCALED_OBJECT, kinds.AUTOSCALER):
        for other in view.group(kind, group, Record):
            fix = "Delete it, or have it follow shorttail_recommended_replicas."
            return _rival(f"{kind.name} {other.name} scales {pool.name}", fix)
    if pool.managed:
        return None
    fix = "Take the Deployment out of one of them."
    deployment = view.get(kinds.DEPLOYMENT, pool.name, Deployment)
    if deployment and deployment.made_for:
        return _rival(f"AIDeployment {deployment.made_for} made {pool.name}", fix)
    for earlier in view.group(kinds.AI_DEPLOYMENT, group, Resource):
        first = (earlier.created, earlier.name) < (resource.created, resource.name)
        if first and earlier.spec.get("mode") != "Observe":
            return _rival(f"AIDeployment {earlier.name} had {pool.name} first", fix)
    return None


def _rival(cause: str, fix: str) -> Problem:
    return Problem(Reason.OTHER_SCALER, f"{cause}, so its replicas are left alone. {fix}")
