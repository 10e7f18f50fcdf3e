"""PromQL, built so that nothing a user writes can leave the label matcher it was put in."""

import json
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from shorttail.api.names import POD_SUFFIX, WORKLOAD_NAME_LENGTH

# Stands for the matchers that `scoped` adds. Quoting escapes it, so user text cannot hold one.
_SCOPE = "\0"
# Past this many, naming the namespaces makes a URL that proxies refuse.
_MOST_NAMESPACES = 20


@dataclass(frozen=True, slots=True)
class Matcher:
    label: str
    value: str
    operator: Literal["=", "!=", "=~", "!~"] = "="

    def __str__(self) -> str:
        return f"{self.label}{self.operator}{json.dumps(self.value, ensure_ascii=False)}"


@dataclass(frozen=True, slots=True)
class Selector:
    name: str
    matchers: tuple[Matcher, ...] = ()
    by_pool: bool = False
    """A front door's series, which are about the pool that they are labelled with."""

    def __str__(self) -> str:
        return f"{self.name}{{{','.join([_SCOPE, *map(str, self.matchers)])}}}"

    @property
    def shown(self) -> str:
        return f"{self.name}{{{','.join(map(str, self.matchers))}}}".removesuffix("{}")

    def suffixed(self, suffix: str) -> "Selector":
        return replace(self, name=self.name + suffix)


Names = Sequence[Selector]
"""The names that one signal has had. Each pod is read by the first that it exports."""


def as_pod(pool: str) -> str:
    """A front door's figures for a pool are filed as one more of its pods."""
    return f"{pool}-door-00000"


def equalities(labels: Mapping[str, str] | None) -> tuple[Matcher, ...]:
    return tuple(Matcher(label, value) for label, value in sorted((labels or {}).items()))


def scoped(query: str, namespaces: Collection[str], matchers: Sequence[Matcher]) -> str:
    """The text to send: one query for all the namespaces that need it."""
    if len(namespaces) > _MOST_NAMESPACES:
        where = Matcher("namespace", "", "!=")
    else:
        where = Matcher("namespace", "|".join(sorted(namespaces)), "=~")
    return query.replace(_SCOPE, ",".join(map(str, (where, *matchers))))


def current(names: Names) -> str:
    return _per_pod(names, str)


def highest(names: Names) -> str:
    return _either([_most(str(name)) for name in names])


def over(function: str, names: Names, seconds: float) -> str:
    return _per_pod(names, lambda series: f"{function}({series}[{_range(seconds)}])")


def age(names: Names) -> str:
    return _either([f"time() - max by (namespace, pod) (timestamp({s}))" for s in names])


def scrapes(names: Names, seconds: float) -> str:
    return _either([_most(f"count_over_time({s}[{_range(seconds)}])") for s in names])


def changes(counters: Names, seconds: float) -> str:
    """Above zero if any of the counters moved."""
    moved = [_most(f"changes({counter}[{_range(seconds)}])") for counter in counters]
    return _either([*(f"{term} > 0" for term in moved[:-1]), moved[-1], *moved[:-1]])


def targets_up(seconds: float) -> str:
    return f"min by (namespace, pod) (last_over_time({Selector('up')}[{_range(seconds)}]))"


def counted(names: Names, seconds: float) -> str:
    return _per_pod(names, lambda series: _exact_increase(series, series, seconds))


def bucketed(names: Names, seconds: float) -> str:
    return _per_pod(
        names,
        lambda s: _exact_increase(s.suffixed("_bucket"), s.suffixed("_count"), seconds),
        ", le",
    )


def bucketed_history(names: Names, seconds: float) -> str:
    """Unlike `bucketed`, this counts pods that are gone, and is only approximate."""
    return _per_pod(
        names, lambda s: f"increase({s.suffixed('_bucket')}[{_range(seconds)}])", ", le"
    )


def arrivals(requests: Names, in_flight: Sequence[Names], seconds: float) -> str:
    finishes = f"({over('rate', requests, seconds)})"
    growth = (f"({over('delta', gauge, seconds)}) / {round(seconds)}" for gauge in in_flight)
    return f"{' + '.join([finishes, *growth])} or {finishes}" if in_flight else finishes


def arrivals_by_workload(per_pod: str) -> str:
    """Requests a second for each Deployment, known by its pods' names as they may be long gone."""
    for source, pattern in (
        ("pod", "(.*)"),
        ("pod", f"(.*){POD_SUFFIX}"),
        ("workload", f"(.{{{WORKLOAD_NAME_LENGTH}}}).*"),
    ):
        per_pod = f'label_replace({per_pod}, "workload", "$1", "{source}", "{pattern}")'
    return f"sum by (namespace, workload) ({per_pod})"


def by_peer(series: str, aggregate: str) -> str:
    """An operator's own metric from every cluster, filed as if RESOURCE/REGION were a pod."""
    each = f"{aggregate} by (resource_namespace, resource, pool_region) ({series})"
    joined = f'label_join({each}, "pod", "/", "resource", "pool_region")'
    return f'label_replace({joined}, "namespace", "$1", "resource_namespace", "(.*)")'


def pods_of(workloads: Collection[str]) -> Matcher:
    names = "|".join(sorted(workload.replace(".", "[.]") for workload in workloads))
    return Matcher("pod", f"({names}).*", "=~")


def _exact_increase(series: Selector, witness: Selector, seconds: float) -> str:
    # increase() extrapolates each bucket by itself, which invents samples on young pods. This
    # subtracts the window's first sample or, after a restart, takes everything since.
    span = _range(seconds)
    restarted = f"resets({witness}[{span}]) > 0"
    return (
        f"({series} and ignoring (le) {restarted}) or ({series} - min_over_time({series}[{span}]))"
    )


def _per_pod(names: Names, expression: Callable[[Selector], str], also: str = "") -> str:
    def term(name: Selector) -> str:
        by = f"namespace, pod{', pool' * name.by_pool}"
        # The outer max counts a pod once when two jobs scrape it.
        once = f"max by ({by}{also}) (sum by ({by}, job, instance{also}) ({expression(name)}))"
        if not name.by_pool:
            return once
        summed = f"sum by (namespace, pool{also}) ({once})"
        return f'label_replace({summed}, "pod", "{as_pod("${1}")}", "pool", "(.+)")'

    return _either([term(name) for name in names])


def _most(expression: str) -> str:
    return f"max by (namespace, pod) ({expression})"


def _either(terms: Sequence[str]) -> str:
    # A thousand resources that are alike ask the same text, and need not each keep it.
    return sys.intern(" or on (namespace, pod) ".join(terms))


def _range(seconds: float) -> str:
    return f"{round(seconds)}s"
