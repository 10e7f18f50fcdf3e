"""PromQL, built so that nothing a user writes can leave the label matcher it was put in."""

import json
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from shorttail.api.names import ORDINAL_SUFFIX, POD_SUFFIX, WORKLOAD_NAME_LENGTH

# Stands for the matchers that `scoped` adds. Quoting escapes it, so user text cannot hold one.
_SCOPE = "\0"
# Past this many, naming the namespaces makes a URL that proxies refuse.
MOST_NAMESPACES = 20
# What tells apart two copies of one series: the job that scraped it, and which Prometheus did.
_COPY = "job,instance,service,prometheus,prometheus_replica,receive_replica,replica,__replica__"
_ISTIO = "15020"
"""The port on which Istio's sidecar serves the pod's metrics a second time."""
_STEPS_IN_A_PERIOD = 200

PART = "part"
"""The label under which an answer keeps apart the values of a selector's `split`."""

Operator = Literal["=", "!=", "=~", "!~"]


@dataclass(frozen=True, slots=True)
class Matcher:
    label: str
    value: str
    operator: Operator = "="

    def __str__(self) -> str:
        label = json.dumps(self.label) if "." in self.label else self.label
        return f"{label}{self.operator}{json.dumps(self.value, ensure_ascii=False)}"


@dataclass(frozen=True, slots=True)
class Selector:
    name: str
    matchers: tuple[Matcher, ...] = ()
    by_pool: bool = False
    """A front door's series, which are about the pool that they are labelled with."""
    beside: bool = False
    """It is read together with the name before it, and not only where that one is missing."""
    split: str | None = None
    """A label whose values are kept apart in the answer."""
    ranks: tuple[str, ...] = ()
    """Labels of processes that each report the same requests."""
    having: str | None = None
    """A label that the series must have. Unlike a matcher's, it may be dotted on any server."""
    witness: "Selector | None" = None
    """A series that the same target must export, where an application may use the same name."""
    first_use_labels: tuple[str, ...] = ()
    """All its own labels, if a series of it appears only with its first event."""

    def __str__(self) -> str:
        # Prometheus 3 keeps dots in names. This spelling of one is valid for Prometheus 2 too.
        name, more = ("", [Matcher("__name__", self.name)]) if "." in self.name else (self.name, [])
        return f"{name}{{{','.join([_SCOPE, *map(str, (*more, *self.matchers))])}}}"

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
    if len(namespaces) > MOST_NAMESPACES:
        where = Matcher("namespace", "", "!=")
    else:
        where = Matcher("namespace", "|".join(sorted(namespaces)), "=~")
    return query.replace(_SCOPE, ",".join(map(str, (where, *matchers))))


def is_scoped(query: str) -> bool:
    """Whether `scoped` can narrow it to some namespaces."""
    return _SCOPE in query


def current(names: Names) -> str:
    return _per_pod(names, _any_of(names, str, 0))


def highest(names: Names) -> str:
    return _either([_most(str(name)) for name in names])


def highest_by_pool(name: Selector) -> str:
    return _highest_of(name, str(name))


def zero_unless(gauge: Selector, excuse: Selector) -> str:
    """The pods at which the gauge is zero, and the excuse is not."""
    return f"{_most(str(gauge))} == 0 unless {_most(str(excuse))} == 0"


def over(function: str, names: Names, seconds: float) -> str:
    return _per_pod(names, _applied(function, names, seconds))


def mean(totals: Names, counts: Names, seconds: float) -> str:
    return sys.intern(f"{over('rate', totals, seconds)} / {over('rate', counts, seconds)}")


def peak(gauge: Names, seconds: float) -> str:
    return _either([_most(f"max_over_time({s}[{_range(seconds)}])") for s in gauge])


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


def piling_up(gauge: Names, least: int, seconds: float) -> str:
    """The pods at which the gauge rose by at least so much in each half of the time."""

    def rose(name: Selector) -> str:
        middle, start = (f"{name} offset {_range(ago)}" for ago in (seconds / 2, seconds))
        return f"{name} - {middle} >= {least} and {middle} - {start} >= {least}"

    return sys.intern(_most(_any_of(gauge, rose, seconds)))


def counted(names: Names, seconds: float) -> str:
    return _per_pod(names, _any_of(names, lambda s: _exact_increase(s, s, seconds), seconds))


def bucketed(names: Names, seconds: float) -> str:
    def increase(name: Selector) -> str:
        return _exact_increase(name.suffixed("_bucket"), name.suffixed("_count"), seconds)

    return _per_pod(names, _any_of(names, increase, seconds), ",le")


def bucketed_history(names: Names, seconds: float) -> str:
    """Unlike `bucketed`, this counts pods that are gone, and is only approximate."""
    buckets = [name.suffixed("_bucket") for name in names]
    return _per_pod(names, _applied("increase", buckets, seconds), ",le")


def outnumbering(more: Selector, fewer: Selector, or_has: Selector, seconds: float) -> str:
    """The pods at which one counter rose by more than another, or that have a third series."""
    ahead, behind, present = (
        f"sum by (namespace, pod) (increase({counter}[{_range(seconds)}]))"
        for counter in (more, fewer, or_has)
    )
    return f"{ahead} > {behind} or {present}"


def only_for(query: str, pods: str) -> str:
    return sys.intern(f"{query} and on (namespace, pod) ({pods})")


def oldest_sample_age(name: Selector, seconds: float) -> str:
    """It is looked for in steps, so it can be up to a step too young, or be missed altogether."""
    steps = f"[{_range(seconds)}:{_range(seconds / _STEPS_IN_A_PERIOD)}]"
    return _highest_of(name, f"time() - min_over_time(timestamp({name}){steps})")


def samples_kept(name: Selector, seconds: float) -> str:
    return _highest_of(name, f"count_over_time({name}[{_range(seconds)}])")


def engine_arrivals(
    http: Names,
    finished: Names,
    in_flight: Sequence[Names],
    batched: Selector | None,
    seconds: float,
) -> str:
    """Requests that ended, by HTTP or else by the scheduler, plus the growth of those in flight.

    At a pod that has the series `batched`, the gauges count inputs and not requests, so their
    growth is left out.
    """
    ended = (f"({_applied('rate', names, seconds)})" for names in (http, finished) if names)
    terms = [" or on (namespace, pod) ".join(ended)]
    for number, gauge in enumerate(in_flight):
        growth = f"({_applied('delta', gauge, seconds)}) / {round(seconds)}"
        growth += f" unless on (namespace, pod) {batched}" if batched else ""
        terms.append(_labelled(growth, "gauge", str(number)))
    return _per_pod(finished, " or ".join(terms))


def door_arrivals(arrived: Names, invalid: Names, seconds: float) -> str:
    rates = (_applied("rate", names, seconds) for names in (arrived, invalid))
    return _per_pod(arrived, "({}) or -({})".format(*rates))


def arrivals_by_workload(per_pod: str) -> str:
    """Requests a second for each Deployment, known by its pods' names as they may be long gone.

    Pods with long names are kept apart, for `Lineage` to tell whose they are.
    """
    short = f"(.{{1,{WORKLOAD_NAME_LENGTH - 1}}})"
    for pattern in ("(.*)", short + ORDINAL_SUFFIX, short + POD_SUFFIX):
        per_pod = _labelled(per_pod, "workload", "$1", "pod", pattern)
    # A front door's figure has the label `pool`, and is of the same requests as the pods' figures.
    return f"max by (namespace, workload) (sum by (namespace, workload, pool) ({per_pod}))"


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
    terms = [f"({series} and ignoring (le) {restarted})"]
    if own := ", ".join(series.first_use_labels):
        # Its target was up, and the window's first scrape lacked it: all of it is new.
        up = Selector("up")
        scrapes = f"ignoring ({own}) group_left sum_over_time({up}[{span}])"
        fewer = f"count_over_time({series}[{span}]) < {scrapes}"
        was_up = f"ignoring ({own}) {up} offset {span} == 1"
        terms.append(f"({series} unless {series} offset {span} and {was_up} and {fewer})")
    return " or ".join([*terms, f"({series} - min_over_time({series}[{span}]))"])


def _applied(function: str, names: Names, seconds: float) -> str:
    return _any_of(names, lambda series: f"{function}({series}[{_range(seconds)}])", seconds)


def _any_of(names: Names, expression: Callable[[Selector], str], seconds: float) -> str:
    text = ""
    for name in names:
        term = expression(name)
        if name.ranks:
            term = f"max without ({', '.join(name.ranks)}) ({term})"
        if name.having:
            marked = _labelled(term, "has", "1", name.having, ".+")
            term = f"{marked} and on (has) {_labelled('vector(1)', 'has', '1')}"
        if name.witness:
            seen = f"count_over_time({name.witness}[{_range(seconds)}])"
            term = f"({term}) and on (namespace, pod, instance) {seen}"
        if name.split:
            term = _labelled(term, PART, f"{name.split}=$1", name.split, "(.*)")
        joint = " or " if name.beside else " or on (namespace, pod) "
        text = f"{text}{joint}({term})" if text else f"({term})"
    return text


def _per_pod(names: Names, series: str, also: str = "") -> str:
    """Adds up a pod's series and ports. A port counts once, however many copies are stored."""
    first = names[0]
    also += f",{PART}" * bool(first.split) + ",pool" * first.by_pool
    copies = f"sum by (namespace,pod,{_COPY}{also}) ({series})"
    copies = _labelled(copies, "port", "$1", "instance", ".*:([0-9]+)")
    ports = f"max by (namespace,pod,port{also}) ({_labelled(copies, 'port', '', 'port', _ISTIO)})"
    # A target whose port is not known may be any of the others, so it is not added to them.
    ports = _labelled(ports, "known", "1", "port", ".+")
    pods = f"max by (namespace,pod{also}) (sum by (namespace,pod,known{also}) ({ports}))"
    return sys.intern(_as_pods(f"sum by (namespace{also}) ({pods})") if first.by_pool else pods)


def _highest_of(name: Selector, expression: str) -> str:
    by_pool = _as_pods(f"max by (namespace, pool) ({expression})")
    return sys.intern(by_pool if name.by_pool else _most(expression))


def _as_pods(pools: str) -> str:
    return _labelled(pools, "pod", as_pod("${1}"), "pool", "(.+)")


def _labelled(series: str, label: str, value: str, source: str = "", pattern: str = "") -> str:
    return f'label_replace({series},"{label}","{value}","{source}","{pattern}")'


def _most(expression: str) -> str:
    return f"max by (namespace, pod) ({expression})"


def _either(terms: Sequence[str]) -> str:
    # A thousand resources that are alike ask the same text, and need not each keep it.
    return sys.intern(" or on (namespace, pod) ".join(terms))


def _range(seconds: float) -> str:
    return f"{round(seconds)}s"
