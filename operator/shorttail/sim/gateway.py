"""A gateway that follows HTTPRoutes as Traefik does: weights and endpoints are taken in turn."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, cycle

from shorttail.api import names
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.sim.apiserver import ApiServer
from shorttail.sim.clients import Call, Loss
from shorttail.sim.kubernetes import Pod

Header = tuple[str, str] | None
"""What a rule matches. None is the default rule."""

_HAS_CROSSED = (names.LOCAL_ONLY_HEADER, "true")


class Gateway:
    def __init__(self, api: ApiServer, endpoints: Mapping[str, Sequence[Pod]]) -> None:
        self.leads_to: dict[str, str] = {}
        """Services that stand for another cluster's gateway, each with the route that is there."""
        self._api, self._endpoints = api, endpoints
        self._rules: dict[str, dict[Header, Iterator[str]]] = {}
        self._turns: defaultdict[str, Iterator[int]] = defaultdict(count)

    def on_route(self, change: str, body: Body) -> None:
        name, generation = body["metadata"]["name"], body["metadata"]["generation"]
        accepted = {"type": "Accepted", "status": "True", "observedGeneration": generation}
        status = {"parents": [{"conditions": [accepted]}]}
        if change == "DELETED":
            del self._rules[name]
        elif body.get("status") != status:
            rules = body["spec"]["rules"]
            self._rules[name] = {_header(rule): _in_turn(rule["backendRefs"]) for rule in rules}
            self._api.store(kinds.HTTP_ROUTE, body | {"status": status})

    def send(self, name: str, calls: Sequence[Call]) -> None:
        """To the route of that name or, if there is none, straight to the Service."""
        for call in calls:
            header = (names.REGION_HEADER, call.region) if call.region else None
            service = self._choose(name, header)
            if service in self.leads_to:
                service = self._choose(self.leads_to[service], _HAS_CROSSED)
            call.tally.sent_to[service] += 1
            pods = self._endpoints.get(service)
            if pods and (engine := pods[next(self._turns[service]) % len(pods)].engine):
                engine.submit(call)
            else:
                call.tally.lost[Loss.FAILED] += 1

    def _choose(self, name: str, header: Header) -> str:
        rules = self._rules.get(name)
        return next(rules.get(header) or rules[None], "") if rules else name


def _header(rule: Body) -> Header:
    headers = rule.get("matches", [{}])[0].get("headers")
    return (headers[0]["name"], headers[0]["value"]) if headers else None


def _in_turn(backends: Sequence[Body]) -> Iterator[str]:
    """Each backend comes up as often as its weight says, and as evenly as that allows."""
    turns = [((n + 0.5) / b["weight"], b["name"]) for b in backends for n in range(b["weight"])]
    return cycle([name for _, name in sorted(turns)])
