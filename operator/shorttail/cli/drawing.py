"""An AIDeployment's status, drawn for a terminal. It needs nothing but the resource itself."""

import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC
from typing import Any

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import SlaState
from shorttail.api.durations import seconds, spell
from shorttail.api.remediation import PodStatus, RolloutStatus
from shorttail.api.status import (
    AIDeploymentStatus,
    BudgetStatus,
    LatencyChange,
    QueueStatus,
    RequestsStatus,
    SlaStatus,
)
from shorttail.api.times import moment
from shorttail.cli import troubles
from shorttail.cli.terminal import indented, printable
from shorttail.decide.policy import resolve
from shorttail.explain.starts import phases
from shorttail.explain.wording import subject
from shorttail.kube.kinds import Body
from shorttail.observe.metrics import promql
from shorttail.observe.metrics.queries import build_queries, promql_of

_COLOURS = {
    SlaState.MET: "green",
    SlaState.BREACHED: "bold red",
    SlaState.STALLED: "bold red",
    SlaState.UNCERTAIN: "yellow",
    SlaState.UNKNOWN: "yellow",
    SlaState.IDLE: "dim",
}
_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 48
_CHART_SECONDS = 3600
_LONGEST_SCRAPE_SECONDS = 1e9


def draw(resources: Sequence[Body]) -> RenderableType:
    return Group(*(part for resource in resources for part in _resource(resource)))


def as_data(resource: Body, with_queries: bool) -> dict[str, Any]:
    identity = {key: resource["metadata"][key] for key in ("namespace", "name")}
    data = identity | {"status": resource.get("status", {})}
    if not with_queries:
        return data
    try:
        return data | {"promql": dict(queries(resource))}
    except ValueError as error:
        return data | {"promql": {}, "promqlError": str(error)}


def query_lines(resources: Sequence[Body]) -> Iterator[str]:
    for resource in resources:
        name = resource["metadata"]["name"]
        try:
            for purpose, query in queries(resource):
                yield f"# {printable(f'{name}: {purpose}')}\n{printable(query)}\n"
        except ValueError as error:
            yield printable(f"# {name}: the queries cannot be rebuilt: {error}") + "\n"


def queries(resource: Body) -> Iterator[tuple[str, str]]:
    """What the operator asks, for this namespace. It then keeps the series of the pools' pods.

    A spec or a scrape interval that cannot be read is a ValueError.
    """
    metrics = AIDeploymentStatus.readable(resource.get("status")).metrics
    if metrics is None:
        return
    spec = AIDeploymentSpec.model_validate(resource["spec"])
    if not 0 < (interval := seconds(metrics.scrape_interval)) < _LONGEST_SCRAPE_SECONDS:
        raise ValueError(f"{metrics.scrape_interval} is not a scrape interval")
    policy = resolve(spec, interval, UTC)
    asked = build_queries(spec, policy)
    stages = [f"stage {stage.name}" for stage in spec.sla.budget.stages] if spec.sla.budget else []
    sources = zip(
        [*map(subject, policy.objectives), *stages], asked.objectives + asked.stages, strict=True
    )
    named = [
        (f"{name}{part}", query)
        for name, source in sources
        for part, query in zip(("", ", at the engine"), promql_of(source, past=False), strict=False)
    ]
    named += [(f"{count}, in the SLA window", query) for count, query in asked.counts.items()]
    named += [(f"{count}, each second", query) for count, query in asked.rates.items()]
    history = [("history, for the forecast", asked.arrivals)] if asked.arrivals else []
    namespaces, matchers = [resource["metadata"]["namespace"]], promql.equalities(metrics.matchers)
    for purpose, query in (*named, *asked.figures.items(), *asked.work.items(), *history):
        yield str(purpose), promql.scoped(query, namespaces, matchers)


def chart(changes: Sequence[LatencyChange], now: float) -> Text:
    """Each column is the worst reading in its time. Half height is the target."""
    starts = [moment(change.time) for change in changes]
    first = max(starts[0], now - _CHART_SECONDS)
    step = max(1, now - first) / _CHART_WIDTH
    spans = list(zip(starts, [*starts[1:], float("inf")], changes, strict=True))
    text = Text(f"{spell(round(step * _CHART_WIDTH))} ago ", "dim")
    for column in range(_CHART_WIDTH):
        begins = first + column * step
        during = (change for start, end, change in spans if start < begins + step and end > begins)
        worst = max(during, key=lambda change: change.level or 0, default=changes[-1])
        bar = "·" if worst.level is None else _BARS[round(min(8, max(1, 4 * worst.level))) - 1]
        text.append(bar, f"not dim {_COLOURS[worst.state]}")
    return text.append(f" now, {_BARS[3]} is the target")


def _resource(resource: Body) -> Iterator[RenderableType]:
    status = AIDeploymentStatus.readable(resource.get("status"))
    damage = troubles.damage(resource, AIDeploymentStatus)
    title = Text(printable("{namespace}/{name}  ".format(**resource["metadata"])), "bold")
    yield title + _state(status.sla.state) if status.sla else title
    if status.summary or not damage:
        yield Text(indented(status.summary or "It has no status yet. Run: shorttail doctor"))
    if damage:
        yield Text(printable(damage), "yellow")
    if status.observed_generation not in (None, resource["metadata"]["generation"]):
        yield Text("The operator has not seen the latest edit.", "yellow")
    if status.sla:
        yield from _objectives(status.sla)
    if status.sla and status.sla.budget:
        yield _budget(status.sla.budget)
    if status.pools:
        yield _pools(status)
    if pods := [pod for pool in status.pools for pod in pool.pods or ()]:
        yield _pods(pods)
    if status.rollout and status.rollout.figures:
        yield _rollout(status.rollout)
    yield _table((), _notes(status))
    if status.decisions:
        rows = ((d.time, d.reason, d.message) for d in status.decisions[-5:])
        yield _table(("DECIDED", "REASON", ""), rows)
    yield Text()


def _objectives(sla: SlaStatus) -> Iterator[RenderableType]:
    yield _table(
        ("OBJECTIVE", "STATE", "OBSERVED", "TARGET", "SAMPLES", f"MET, {sla.compliance_period}"),
        (
            (
                o.name + " (Report)" * (o.action == "Report"),
                _state(o.state),
                o.observed,
                o.target,
                o.samples,
                o.compliance_percent is not None
                and f"{o.compliance_percent:g}%, {o.error_budget_left_percent}% of budget left",
            )
            for o in sla.objectives
        ),
    )
    if sla.recent:
        yield Padding(chart(sla.recent, time.time()), (1, 0, 0, 2), expand=False)


def _budget(budget: BudgetStatus) -> RenderableType:
    def role(name: str) -> str:
        return "to blame" if name == budget.blame else "critical" * (name in budget.critical_path)

    rows = [
        (s.name, _state(s.state), s.observed or s.reason, s.target, role(s.name))
        for s in budget.stages
    ]
    total = ("in all", _state(budget.state), budget.estimate, budget.target, budget.warning or "")
    return _table(("STAGE", "STATE", "OBSERVED", "TARGET", ""), [*rows, total])


def _pools(status: AIDeploymentStatus) -> RenderableType:
    return _table(
        ("POOL", "STATE", "OBSERVED", "READY", "TRAFFIC", "REQ/S", ""),
        (
            (
                f"fallback {pool.region}"
                if pool.fallback and pool.region
                else "/".join(filter(None, (pool.region, pool.variant))) or pool.name,
                _state(pool.state),
                pool.objectives[0].observed if pool.objectives else None,
                f"{pool.ready}/{pool.replicas}",
                pool.weight is not None and f"{pool.weight}%",
                pool.requests_per_second,
                f"Stalled: {', '.join(pool.stalled_pods)}"
                if pool.stalled_pods
                else pool.note or "",
            )
            for pool in status.pools
        ),
    )


def _pods(pods: Sequence[PodStatus]) -> RenderableType:
    return _table(
        ("POD", "NODE", "OBSERVED", "ENDED", "FAILED", "RUNS", "WAITS", "KV", ""),
        (
            (
                *(pod.name, pod.node, pod.observed, pod.requests, pod.failed),
                *(pod.running, pod.waiting),
                pod.kv_cache_percent is not None and f"{pod.kv_cache_percent}%",
                Text(pod.fault, "bold red") if pod.fault else "Trial" * bool(pod.trial),
            )
            for pod in pods
        ),
        named=True,
    )


def _rollout(rollout: RolloutStatus) -> RenderableType:
    return _table(
        (f"MISSES, REVISION {rollout.revision}", "TRIAL POD", "OTHER PODS"),
        (
            (each.name, *(f"{t.missed} of {t.requests}" for t in (each.trial, each.last_good)))
            for each in rollout.figures
        ),
    )


def _notes(status: AIDeploymentStatus) -> Iterator[tuple[str, str]]:
    unsettled = (SlaState.UNCERTAIN, SlaState.UNKNOWN)
    objectives = status.sla.objectives if status.sla else []
    warnings = [c.message for c in status.conditions if c.status == "False"]
    warnings += status.warnings or []
    for message in dict.fromkeys(
        warnings + [o.message for o in objectives if o.state in unsettled]
    ):
        if message != status.summary:
            yield "Warning", message
    signals = status.signals.to_json() if status.signals else {}
    notes = {
        "Cause": " ".join(dict.fromkeys(pool.cause for pool in status.pools if pool.cause)),
        "Rollout": status.rollout
        and status.rollout.message not in warnings
        and status.rollout.message,
        "Requests": status.requests and _requests(status.requests),
        "Not seen": status.requests and status.requests.cannot_see,
        "Queue": status.queue and _queue(status.queue),
        "Replicas": status.replicas and status.replicas.arithmetic,
        "Variants": ", ".join(
            f"{v.name} {v.capacity.requests_per_second or '?'} req/s ({v.capacity.source})"
            for v in status.variants or ()
            if v.capacity
        ),
        "Cold start": _cold_start(status),
        "Fallback": status.fallback
        and status.fallback.since
        and f"{status.fallback.traffic_percent}% by weight, since {status.fallback.since}",
        "Peers": " ".join(
            f"{p.region} has {p.weight}%. {p.note or ''}" for p in status.peers or ()
        ),
        "Forecast": status.forecast and status.forecast.message,
        "Signals": ", ".join(f"{name} {value}" for name, value in signals.items() if value),
        "Measured": objectives and objectives[0].measured_at,
        "Holding": status.holding,
        "Next": status.next,
    }
    yield from ((label, str(text)) for label, text in notes.items() if text)


def _cold_start(status: AIDeploymentStatus) -> str | None:
    starts = (pool.last_start for pool in status.pools if pool.last_start)
    if not (start := max(starts, key=lambda start: start.ready_at, default=None)):
        return None
    parts = (f"{name.replace('_', '-')} {spell(n)}" for name, n in phases(start).items())
    return f"{', '.join(parts)}. {start.longest}"


def _queue(queue: QueueStatus) -> str:
    limit = f"{queue.concurrency} at once for a pod" if queue.concurrency else "no limit known yet"
    return (
        f"{queue.waiting} waiting, {queue.demoted} demoted, {queue.overflowed} overflowed,"
        f" {queue.refused} refused; longest wait up to {queue.longest_wait}; {limit}."
        f" {queue.note or ''}"
    ).rstrip()


def _requests(requests: RequestsStatus) -> str:
    counts = (f"{n} {name.replace('_', ' ')}" for name, n in requests if isinstance(n, int))
    return f"{', '.join(counts)}, counted by {requests.source}"


def _state(state: SlaState) -> Text:
    return Text(state, _COLOURS[state])


def _table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, named: bool = False
) -> RenderableType:
    """If `named`, the first column has names to copy, and is not folded."""

    def cell(value: object) -> Text:
        if value is None or value is False:
            return Text("-")
        return value if isinstance(value, Text) else Text(indented(value, 0))

    table = Table(
        *map(printable, headings),
        box=None,
        show_header=bool(headings),
        header_style="dim",
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*map(cell, row))
    for column in table.columns:
        column.overflow, column.no_wrap = "fold", named and column is table.columns[0]
    return Padding(table, (1, 0, 0, 2), expand=False)
