"""The HTTPRoute: one that the resource owns, or the weights in a team's own."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from shorttail.act.manifests import Owner
from shorttail.api import names
from shorttail.api.durations import seconds, spell
from shorttail.api.routing import Header, Routing
from shorttail.decide.plan import Splits
from shorttail.decide.state import Weights
from shorttail.decide.traffic.shares import in_proportion
from shorttail.kube import kinds
from shorttail.kube.kinds import Body
from shorttail.observe import routes
from shorttail.observe.cache.records import Route

Backends = Mapping[str, Body]
"""The backendRef of each pool and peer that the route may name."""

_MOST_BACKENDS = 16
_LOCAL_ONLY = Header(name=names.LOCAL_ONLY_HEADER, value="true")
_ORIGINALS = TypeAdapter(dict[str, dict[str, int]])
_ORIGINALS_PATH = "/metadata/annotations/" + names.ORIGINAL_WEIGHTS_ANNOTATION.replace("/", "~1")


@dataclass(frozen=True, slots=True)
class Marks:
    """What the route says to whatever comes after it, in headers."""

    has_peers: bool
    easy_percent: int | None
    hedge_pools: Sequence[str] | None
    """Those that may take a second try. None without hedging."""

    def filters(self, *, crossing: bool, primary_only: bool) -> list[Body]:
        """On a rule, because a filter on one backend is not something every gateway has."""
        given, taken = [], []
        if self.hedge_pools is not None:
            # Gateway API allows no empty value.
            given.append(
                {"name": names.HEDGE_POOLS_HEADER, "value": ",".join(self.hedge_pools) or "-"}
            )
            taken.append(names.HEDGE_HEADER)
        if crossing and self.has_peers:
            given.append(_LOCAL_ONLY.to_json())
            taken.append(names.REGION_HEADER)
        if self.easy_percent is not None:
            given.append(
                {"name": names.EASY_HEADER, "value": str(0 if primary_only else self.easy_percent)}
            )
        changes = {
            verb: headers for verb, headers in (("set", given), ("remove", taken)) if headers
        }
        return (
            [{"type": "RequestHeaderModifier", "requestHeaderModifier": changes}] if changes else []
        )


def owned(
    owner: Owner,
    routing: Routing,
    splits: Splits,
    pools: Backends,
    peers: Backends,
    marks: Marks,
) -> Body:
    """Defaults are written out, so that the route is stored as it was sent."""
    # Some gateways cut a response after 15 s by default, and a stream is one response.
    timeout = spell(round(seconds(routing.timeout or "1h")))

    def rule(headers: Sequence[Header | None], weights: Weights, *, crossing: bool) -> Body:
        backends = {**pools, **peers} if crossing else {k: pools[k] for k in weights if k in pools}
        if len(backends) > _MOST_BACKENDS:  # Pools that are leaving come on top of the spec's.
            heaviest = sorted(backends, key=lambda k: -weights.get(k, 0))[:_MOST_BACKENDS]
            backends = {k: ref for k, ref in backends.items() if k in heaviest}
        made: Body = {
            "matches": [_match(header) for header in headers],
            **({} if routing.omit_timeout else {"timeouts": {"request": timeout}}),
            "backendRefs": [ref | {"weight": weights.get(k, 0)} for k, ref in backends.items()],
        }
        if filters := marks.filters(
            crossing=crossing, primary_only=headers is routing.primary_headers
        ):
            made["filters"] = filters
        return made

    # Of the rules that match one header, the first wins. Those that never cross come first.
    rules = [rule([None], splits.default, crossing=True)]
    for headers, weights in (
        (routing.primary_headers, splits.primary),
        (routing.fallback_headers, splits.fallback),
        ([_LOCAL_ONLY] if marks.has_peers else None, splits.local),
    ):
        rules += [rule(headers, weights, crossing=False)] if headers else []
    for region, weights in splits.by_region.items():
        rules.append(rule([Header(name=names.REGION_HEADER, value=region)], weights, crossing=True))

    gateway = {"group": kinds.GATEWAY.group, "kind": kinds.GATEWAY.name}
    parents = [gateway | parent.to_json() for parent in routing.parent_refs or ()]
    hostnames = {"hostnames": routing.hostnames} if routing.hostnames else {}
    return {
        "metadata": owner.metadata(owner.name, {}),
        "spec": {"parentRefs": parents, "rules": rules} | hostnames,
    }


def reweighed(
    route: Route, at: int, weights: Weights, pools: Backends, capped: Collection[str], owner: Owner
) -> list[Body]:
    """A JSON patch for a team's rule. The pools share what they had, so others keep their share."""
    listed, originals = route.rules[at]["backendRefs"], _originals(route)
    recorded = originals.setdefault(_rule_key(route, at), {})
    wanted, capped_at, keys = {}, set(), _backend_keys(listed)
    for number, ref in enumerate(listed):
        names_of = [n for n, backend in pools.items() if routes.same(ref, backend, owner.namespace)]
        # One that is on record was a pool once, and must not keep the traffic that it had then.
        if names_of or keys[number] in recorded:
            wanted[str(number)] = sum(weights.get(name, 0) for name in names_of)
            capped_at |= {str(number) for name in names_of if name in capped}
    had = {position: listed[int(position)].get("weight", 1) for position in wanted}
    if not any(wanted.values()):
        return []
    whole = 100 if len(wanted) == len(listed) else sum(had.values())
    new = in_proportion(wanted, whole)
    if rest := {position: w for position, w in wanted.items() if w and position not in capped_at}:
        # Rounded down, so that coarse weights do not pass the fallback's cap.
        new = dict.fromkeys(wanted, 0) | {
            p: whole * wanted[p] // sum(wanted.values()) for p in capped_at
        }
        new |= in_proportion(rest, whole - sum(new.values()))
    if new == had:
        return []
    for position, weight in had.items():
        recorded.setdefault(keys[int(position)], weight)
    notes = route.annotations | {names.ORIGINAL_WEIGHTS_ANNOTATION: json.dumps(originals)}
    return [
        _unchanged_since(route),
        {"op": "add", "path": "/metadata/annotations", "value": notes},
        *(_set_weight(at, int(position), weight) for position, weight in new.items()),
    ]


def restored(route: Route) -> list[Body]:
    """A JSON patch that undoes `reweighed`."""
    if not (originals := _originals(route)):
        return []
    changes = (
        _set_weight(at, position, weight)
        for at, rule in enumerate(route.rules)
        for position, key in enumerate(_backend_keys(rule["backendRefs"]))
        if (weight := originals.get(_rule_key(route, at), {}).get(key)) is not None
    )
    return [_unchanged_since(route), *changes, {"op": "remove", "path": _ORIGINALS_PATH}]


def _match(header: Header | None) -> Body:
    headers = {"headers": [{"type": "Exact"} | header.to_json()]} if header else {}
    return {"path": {"type": "PathPrefix", "value": "/"}} | headers


def _originals(route: Route) -> dict[str, dict[str, int]]:
    try:
        return _ORIGINALS.validate_json(
            route.annotations.get(names.ORIGINAL_WEIGHTS_ANNOTATION, "")
        )
    except ValidationError:
        return {}


def _rule_key(route: Route, at: int) -> str:
    return route.rules[at]["name"] or str(at)


def _backend_keys(listed: Sequence[Body]) -> list[str]:
    """Name and port. Of namesakes, such as a Service and its ServiceImport, the rest say more."""
    short = [":".join(str(ref[key]) for key in ("name", "port") if key in ref) for ref in listed]
    places = [f"{ref.get('kind', 'Service')}/{ref.get('namespace', '')}/" for ref in listed]
    return [
        key if short.count(key) == 1 or place == "Service//" else place + key
        for key, place in zip(short, places, strict=True)
    ]


def _unchanged_since(route: Route) -> Body:
    """Positions in a list mean nothing after someone else's edit, which makes this a conflict."""
    return {"op": "replace", "path": "/metadata/resourceVersion", "value": route.version}


def _set_weight(rule: int, backend: int, weight: int) -> Body:
    return {
        "op": "add",
        "path": f"/spec/rules/{rule}/backendRefs/{backend}/weight",
        "value": weight,
    }
