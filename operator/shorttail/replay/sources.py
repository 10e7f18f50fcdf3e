"""Where a replay's traffic and settings come from: a CSV file, Prometheus, a manifest."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

import numpy as np
import yaml
from pydantic import ValidationError

from shorttail import tables
from shorttail.api import names
from shorttail.api.aideployment import AIDeploymentSpec
from shorttail.api.conditions import Problem
from shorttail.api.settings import PrometheusSettings
from shorttail.decide.forecast import DAY
from shorttail.observe import answers
from shorttail.observe.prometheus import Prometheus
from shorttail.replay import ReplayError, moments
from shorttail.replay.trace import Trace, from_samples
from shorttail.tables import Table

LARGEST_MANIFEST_BYTES = 1 << 20
_TIME = re.compile("(time|date|epoch|unix).*|.*(time|timestamp|date)|ts|ds|minute|bucket|start")
_PER_SECOND = re.compile(r"\brate\b|_rate|rate_|[rq]ps|per[ _]?sec|/ ?s(ec)?\b", re.IGNORECASE)
_COUNT = re.compile("(total|num|numberof)?(requests?|count|hits|calls)(count)?")
_NOTHING = ("", "-", "null", "nan", "n/a", "na", "#n/a", "none", "undefined")


@dataclass(frozen=True)
class CsvOptions:
    column: str | None = None
    per_second: bool | None = None
    zone: tzinfo | None = None
    day_first: bool | None = None


def from_csv(path: Path, options: CsvOptions) -> Trace:
    table = tables.read(path, _is_header, "a time column and a column of requests")
    table, time_column = _with_one_time_column(table)
    column = _value_column(table, options.column)
    table = table.only([i for i, r in enumerate(table.rows) if r[column].lower() not in _NOTHING])
    if not table.rows:
        raise ReplayError(f"{path} has no figures under {table.header[column]}")
    per_second = _per_second(table, column) if options.per_second is None else options.per_second

    times = np.array(moments.read(table, time_column, options.zone, options.day_first))
    order = times.argsort(kind="stable")
    if len(twice := np.flatnonzero(np.diff(times[order]) == 0)):
        complaint = "which comes twice. Sum the series or, for local times, give --time-zone"
        raise table.error(order[twice[0] + 1], time_column, complaint)
    values = np.array(table.numbers(column))[order]
    if (
        not per_second
        and (np.diff(values) > 0).mean() > 0.9
        and values[-1] > 20 * np.diff(values).max()
    ):
        raise ReplayError(f"{path}: {table.header[column]} is a running total. Export its rate")
    return from_samples(path.name, times[order], values, per_second=per_second)


def from_prometheus(
    settings: PrometheusSettings, query: str, namespace: str, workloads: set[str] | None, days: int
) -> Trace:
    """With no workloads, every series of the query counts."""

    async def fetch() -> answers.ByMinute | Problem:
        prometheus, now = Prometheus(settings), int(time.time() // 60)
        try:
            return await prometheus.minutes(query, [namespace], range(now - days * DAY, now))
        finally:
            prometheus.close()

    found = asyncio.run(fetch())
    if isinstance(found, Problem):
        raise ReplayError(found.message)
    wanted = (part for (_, name), part in found.items() if workloads is None or name in workloads)
    minutes, rates = answers.total(wanted)
    if not len(minutes):
        raise ReplayError(f"Prometheus has no requests for this in the last {days} days")
    return from_samples("Prometheus", 60 * minutes.astype(float), rates, per_second=True)


@dataclass(frozen=True)
class Manifest:
    name: str
    namespace: str | None
    spec: AIDeploymentSpec

    @property
    def workloads(self) -> set[str]:
        existing = {pool.deployment for pool in self.spec.model.existing or ()}
        regions = [region.name for region in self.spec.regions or ()]
        managed = {names.pool_name(self.name, region) for region in (*regions, None)}
        return {name[: names.WORKLOAD_NAME_LENGTH] for name in existing or managed}


def read_manifest(path: Path) -> Manifest:
    try:
        if path.stat().st_size > LARGEST_MANIFEST_BYTES:
            raise ReplayError(f"{path} is over the limit of 1 MiB")
        # As plain strings, because to this YAML library an unquoted 18:00 is the number 1080.
        documents = list(yaml.load_all(path.read_bytes(), yaml.BaseLoader))
        found = [d for d in documents if isinstance(d, dict) and d.get("kind") == "AIDeployment"]
        if len(found) != 1:
            raise ReplayError(f"{path} has {len(found)} AIDeployments. Give a file with one")
        spec = AIDeploymentSpec.model_validate(found[0].get("spec"), extra="forbid")
    except (OSError, yaml.YAMLError) as error:
        raise ReplayError(f"{path} cannot be read: {error}") from error
    except ValidationError as invalid:
        first = invalid.errors()[0]
        field = ".".join(map(str, ("spec", *first["loc"])))
        raise ReplayError(f"{path}: {field}: {first['msg']}") from invalid
    metadata = found[0].get("metadata") or {}
    return Manifest(metadata.get("name", "unnamed"), metadata.get("namespace"), spec)


def _time_columns(header: Sequence[str]) -> list[int]:
    return [at for at, heading in enumerate(header) if _TIME.fullmatch(tables.plain(heading))]


def _is_header(cells: Sequence[str]) -> bool:
    # A line such as "Date range,2025-01-01" above the table has a value where a heading would be.
    headings = [cell for cell in cells if re.search("[A-Za-z]", cell) and not cell[0].isdigit()]
    return 0 < len(_time_columns(headings)) < len(headings)


def _with_one_time_column(table: Table) -> tuple[Table, int]:
    columns = _time_columns(table.header)
    by_name = {tables.plain(table.header[at]): at for at in columns}
    if not {"date", "time"} <= by_name.keys():
        return table, columns[0]
    date, clock = by_name["date"], by_name["time"]
    rows = [[*row[:date], f"{row[date]} {row[clock]}", *row[date + 1 :]] for row in table.rows]
    return replace(table, rows=rows), date


def _value_column(table: Table, wanted: str | None) -> int:
    times = _time_columns(table.header)
    others = {at: heading for at, heading in enumerate(table.header) if heading and at not in times}
    choices = [at for at, heading in others.items() if wanted in (None, heading)]
    if len(choices) > 1:
        choices = [at for at in choices if _COUNT.fullmatch(tables.plain(others[at]))]
    if len(choices) != 1:
        headings = ", ".join(repr(heading) for heading in others.values())
        raise ReplayError(f"{table.path}: say with --column which holds the requests: {headings}")
    return choices[0]


def _per_second(table: Table, column: int) -> bool:
    heading = table.header[column]
    if _PER_SECOND.search(heading):
        return True
    if _COUNT.fullmatch(tables.plain(heading)) and all(
        v.is_integer() for v in table.numbers(column)
    ):
        return False
    raise ReplayError(
        f"{table.path}: {heading!r} may be requests a second, or a count for each row."
        " Add --rate or --count"
    )
