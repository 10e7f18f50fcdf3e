"""What `shorttail doctor` checks."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from shorttail.api import crds
from shorttail.api.conditions import ConditionType, Reason
from shorttail.api.fields import Model
from shorttail.api.gpubudget import GPUBudgetStatus
from shorttail.api.names import NODE_REGION_LABEL
from shorttail.api.rights import RIGHTS
from shorttail.api.status import AIDeploymentStatus
from shorttail.api.vectorindex import VectorIndexStatus
from shorttail.cli import troubles
from shorttail.kube import kinds
from shorttail.kube.client import ApiError, Client
from shorttail.kube.kinds import Body, Kind

_REVIEW = Kind("authorization.k8s.io", "v1", "subjectaccessreviews", "SubjectAccessReview")
_NAMESPACE = Kind("", "v1", "namespaces", "Namespace", namespaced=False)
_HEALTH_PORT = 8080
Mark = Literal["ok", "note", "FAIL"]
_MODELS: dict[Kind, type[Model]] = {
    kinds.AI_DEPLOYMENT: AIDeploymentStatus,
    kinds.VECTOR_INDEX: VectorIndexStatus,
    kinds.GPU_BUDGET: GPUBudgetStatus,
}


@dataclass(frozen=True)
class Result:
    mark: Mark
    message: str
    subject: str = ""


async def run_all(client: Client) -> AsyncIterator[Result]:
    await client.request("GET", "/version")
    doctor = _Doctor(client)
    for subject, check in (
        ("CRDs", doctor.definitions),
        ("Operator", doctor.operator),
        ("Rights", doctor.rights),
        ("Prometheus", doctor.prometheus),
        ("Scraping", doctor.scraping),
        ("Gateway API", doctor.gateway),
        ("Regions", doctor.regions),
        ("Resources", doctor.statuses),
    ):
        try:
            result = await check()
        except ApiError as error:
            result = Result("note", f"Not checked: {error}")
        yield Result(result.mark, result.message, subject)


class _Doctor:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def definitions(self) -> Result:
        for wanted in crds.definitions():
            name = wanted["metadata"]["name"]
            try:
                installed = await self._client.get(kinds.CRD, None, name)
            except ApiError as error:
                if error.status == 404:
                    mark: Mark = "note" if name in crds.OPTIONAL else "FAIL"
                    return Result(mark, f"{name} is missing. {crds.UPGRADE}")
                raise
            if skew := crds.skew(wanted, installed):
                return Result("FAIL", skew)
        return Result("ok", "Installed, with every field of this version.")

    async def operator(self) -> Result:
        try:
            pod = await self._operator_pod()
        except _NoOperator:
            return Result("FAIL", "It has no pod. Install the chart, or check its Deployment.")
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        if not troubles.holds(pod, "Ready"):
            return Result("FAIL", f"It is not ready. See: kubectl logs -n {namespace} {name}")
        return Result("ok", f"Running as {namespace}/{name}.")

    async def rights(self) -> Result:
        pod = await self._operator_pod()
        account = pod["spec"]["serviceAccountName"]
        user = f"system:serviceaccount:{pod['metadata']['namespace']}:{account}"
        health = await self._health()
        watched, granted = health["namespaces"], health.get("optionalRights", ())
        where = {
            "Watched": next(iter(watched), ""),
            "Cluster": "",
            "Own": pod["metadata"]["namespace"],
        }
        lacking = []
        for right in (r for r in RIGHTS if r.helm_value in (None, *granted)):
            for resource, verb in ((r, v) for r in right.resources for v in right.verbs):
                plural, _, part = resource.partition("/")
                asked = {
                    "namespace": where[right.scope],
                    "group": right.group,
                    "resource": plural,
                    "subresource": part,
                    "verb": verb,
                }
                review = {"spec": {"user": user, "resourceAttributes": asked}}
                answer = await self._client.request("POST", _REVIEW.path(), review)
                if not answer["status"]["allowed"]:
                    lacking.append(f"{verb} {resource}")
        if lacking:
            return Result(
                "FAIL", f"It may not {', '.join(lacking)}. helm upgrade restores its role."
            )
        return Result("ok", "The operator may do all that it needs to.")

    async def prometheus(self) -> Result:
        """As the operator sees it, with its own address, credentials and network policy."""
        health = await self._health()
        if health["prometheus"]:
            return Result("FAIL", health["prometheus"])
        return Result("ok", "The operator can query it.")

    async def scraping(self) -> Result:
        found, kind = await self._resources(), ConditionType.METRICS_AVAILABLE
        blind = {
            _name(resource): c
            for resource in found
            for c in troubles.conditions(resource)
            if (c.type, c.status) == (kind, "False")
        }
        if any(c.reason == Reason.PROMETHEUS_UNREACHABLE for c in blind.values()):
            return Result("note", "Not checked: Prometheus cannot be read.")
        if blind:
            lines = (f"{name}: {c.message}" for name, c in list(blind.items())[:5])
            return Result("FAIL", "\n".join(lines))
        if scraped := sum(troubles.holds(resource, kind) for resource in found):
            return Result("ok", f"{scraped} of {len(found)} AIDeployments have fresh metrics.")
        return Result("note", "Not checked: no AIDeployment has a ready pod yet.")

    async def gateway(self) -> Result:
        needed = [_name(r) for r in await self._resources() if "routing" in r["spec"]]
        gateways = await self._all(kinds.GATEWAY)
        if any(troubles.holds(g, "Programmed") for g in gateways):
            return Result("ok", "Installed, with a Gateway that is programmed.")
        problem = (
            "No Gateway is programmed. Check its controller."
            if gateways
            else "There is no Gateway. Install Gateway API's CRDs and a gateway, and create one."
        )
        if needed:
            return Result("FAIL", f"{problem} {needed[0]} needs it.")
        return Result("note", f"{problem} Only spec.routing needs it.")

    async def regions(self) -> Result:
        labels = [node["metadata"].get("labels", {}) for node in await self._all(kinds.NODE)]
        present = {label[NODE_REGION_LABEL] for label in labels if NODE_REGION_LABEL in label}
        fix = f"kubectl label node NAME {NODE_REGION_LABEL}=REGION"
        for resource in await self._resources():
            for region in (r for r in resource["spec"].get("regions", ()) if "peer" not in r):
                if region["name"] not in present:
                    wanted = f"{_name(resource)} names region {region['name']}, and no node has it."
                    return Result("FAIL", f"{wanted} Correct the name, or run: {fix}")
        if unlabelled := sum(NODE_REGION_LABEL not in label for label in labels):
            return Result("note", f"{unlabelled} of {len(labels)} nodes have no region. Run: {fix}")
        return Result("ok", f"Nodes are in {', '.join(sorted(present))}.")

    async def statuses(self) -> Result:
        faults, notes, count = [], [], 0
        for kind, model in _MODELS.items():
            try:
                found, limit = await self._visible(kind)
            except ApiError as error:
                if error.status == 403:
                    notes.append(f"Not checked: {error}")
                else:
                    faults.append(f"{kind.plural} cannot be listed: {error}")
                continue
            notes += [limit] if limit else []
            for resource in await self._staying(found):
                name, count = f"{kind.name} {_name(resource)}", count + 1
                # Several conditions often give one reason and message.
                wrong = dict.fromkeys(troubles.faults(resource, model))
                faults += [f"{name}: {text}" for text in wrong]
                noted = dict.fromkeys(troubles.remarks(resource, model))
                notes += [f"{name}: {text}" for text in noted if text not in wrong]
        if faults or notes:
            lines = faults + [f"Note: {note}" for note in notes] if faults else notes
            return Result("FAIL" if faults else "note", "\n".join(lines))
        return Result("ok", f"{count} checked, and none reports a fault.")

    async def _visible(self, kind: Kind) -> tuple[list[Body], str | None]:
        """Those of the whole cluster or, for a user who may not list them, of their namespace."""
        try:
            return await self._all(kind), None
        except ApiError as error:
            if error.status != 403:
                raise
        own = self._client.default_namespace
        found = [item async for item in self._client.items(kind, own)]
        return found, f"Only the {kind.plural} in {own} are checked: you may not list them all."

    async def _health(self) -> Body:
        metadata = (await self._operator_pod())["metadata"]
        target = f"{metadata['name']}:{_HEALTH_PORT}"
        path = kinds.POD.path(metadata["namespace"], target, "proxy", "healthz")
        return await self._client.request("GET", path)

    async def _all(self, kind: Kind, selector: str = "") -> list[Body]:
        try:
            return [item async for item in self._client.items(kind, selector=selector)]
        except ApiError as error:
            if error.status == 404:
                return []
            raise

    async def _resources(self) -> list[Body]:
        return await self._staying(await self._all(kinds.AI_DEPLOYMENT))

    async def _staying(self, resources: list[Body]) -> list[Body]:
        """A namespace that is being deleted loses its pods first, which is no resource's fault."""
        try:
            leaving = {n["metadata"]["name"] for n in await self._all(_NAMESPACE) if _is_leaving(n)}
        except ApiError:
            leaving = set()  # The user may not list namespaces.
        return [
            r for r in resources if not (_is_leaving(r) or r["metadata"]["namespace"] in leaving)
        ]

    async def _operator_pod(self) -> Body:
        pods = await self._all(kinds.POD, "app.kubernetes.io/name=shorttail")
        present = [pod for pod in pods if not _is_leaving(pod)]
        # Only the leader knows how Prometheus answers.
        leases = await self._all(kinds.LEASE, "app.kubernetes.io/managed-by=shorttail")
        holders = {lease["spec"].get("holderIdentity", "").partition("_")[0] for lease in leases}
        if present:
            return max(present, key=lambda pod: pod["metadata"]["name"] in holders)
        raise _NoOperator(404, "the operator has no pod")


class _NoOperator(ApiError):
    pass


def _name(resource: Body) -> str:
    return "{namespace}/{name}".format(**resource["metadata"])


def _is_leaving(body: Body) -> bool:
    return "deletionTimestamp" in body["metadata"]
