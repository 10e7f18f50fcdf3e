"""A gateway that follows HTTPRoutes as Traefik does: weights and endpoints are taken in turn."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, cycle

from shorttail.api import names
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.sim.apiserver import ApiServer
from shorttail.sim.clients import Call, Loss
from shorttail.sim.doors import Doors
from shorttail.sim.kubernetes import Pod

Header = tuple[str, str] | None
"""What a rule matches. None is the default rule."""
Backend = tuple[str, int | None, Mapping[str, str]]
"""A Service, its port, and the headers that the rule sets."""

_HAS_CROSSED = (names.LOCAL_ONLY_HEADER, "true")
_NOWHERE: Backend = ("", None, {})


class Gateway:
    def __init__(
        self, api: ApiServer, endpoints: Mapping[str, Sequence[Pod]], doors: Doors
    ) -> None:
        self.leads_to: dict[str, str] = {}
        """Services that stand for another cluster's gateway, each with the route that is there."""
        self._api, self._endpoints, self._doors = api, endpoints, doors
        self._rules: dict[str, dict[Header, Iterator[Backend]]] = {}
        self._turns: defaultdict[str, Iterator[int]] = defaultdict(count)

    def on_route(self, change: str, body: Body) -> None:
        name, generation = body["metadata"]["name"], body["metadata"]["generation"]
        accepted = {"type": "Accepted", "status": "True", "observedGeneration": generation}
        status = {"parents": [{"conditions": [accepted]}]}
        if change == "DELETED":
            del self._rules[name]
        elif body.get("status") != status:
            self._rules[name] = {_header(rule): _in_turn(rule) for rule in body["spec"]["rules"]}
            self._api.store(kinds.HTTP_ROUTE, body | {"status": status})

    def send(self, name: str, calls: Sequence[Call]) -> None:
        """To the route of that name or, if there is none, straight to the Service."""
        for call in calls:
            header = (names.REGION_HEADER, call.region) if call.region else None
            service, port, headers = self._choose(name, header)
            if service in self.leads_to:
                service, port, headers = self._choose(self.leads_to[service], _HAS_CROSSED)
            pods = self._endpoints.get(service)
            pod = pods[next(self._turns[service]) % len(pods)] if pods else None
            if pod and not pod.engine:
                call.headers = {**(call.headers or {}), **headers}
                self._doors.receive(pod, port, call)
                continue
            call.tally.sent_to[service] += 1
            if pod and pod.engine:
                pod.engine.submit(call)
            else:
                call.on_lost(Loss.FAILED)

    def _choose(self, name: str, header: Header) -> Backend:
        rules = self._rules.get(name)
        return next(rules.get(header) or rules[None], _NOWHERE) if rules else (name, None, {})


def _header(rule: Body) -> Header:
    headers = rule.get("matches", [{}])[0].get("headers")
    return (headers[0]["name"], headers[0]["value"]) if headers else None


def _in_turn(rule: Body) -> Iterator[Backend]:
    """Each backend comes up as often as its weight says, and as evenly as that allows."""
    changes = (each["requestHeaderModifier"].get("set", ()) for each in rule.get("filters", ()))
    headers = {header["name"]: header["value"] for change in changes for header in change}
    backends = rule["backendRefs"]
    turns = [
        ((n + 0.5) / b["weight"], b["name"], b.get("port", 0))
        for b in backends
        for n in range(b["weight"])
    ]
    return cycle([(name, port or None, headers) for _, name, port in sorted(turns)])
