"""`shorttail replay`."""

from dataclasses import replace
from datetime import UTC
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import typer
from typer import Option

from shorttail.api.durations import seconds
from shorttail.cli.errors import fail
from shorttail.cli.operate import read_settings
from shorttail.cli.terminal import printable

if TYPE_CHECKING:
    from shorttail.decide.policy import Policy
    from shorttail.replay.manifest import Manifest
    from shorttail.replay.trace import Trace

_CSV, _PROMETHEUS = "Reading a CSV file", "Reading Prometheus"
_LONGEST_COLD_START = 3600
_LEAST_CAPACITY, _MOST_CAPACITY = 1e-9, 1e100
"""Outside this range the arithmetic of a replay overflows."""


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


def replay(
    trace: Annotated[str, typer.Argument(help="A CSV file, or the URL of a Prometheus.")],
    capacity: Annotated[float | None, Option(help="Requests a second for one replica.")] = None,
    cold_start: Annotated[str, Option(help="From ordering a replica until it serves.")] = "5m",
    manifest: Annotated[
        Path | None, Option("--manifest", "-f", help="An AIDeployment to take settings from.")
    ] = None,
    min_replicas: Annotated[int | None, Option("--min", min=0, max=1000, help="Default 1.")] = None,
    max_replicas: Annotated[
        int | None, Option("--max", min=1, max=1000, help="Default 200.")
    ] = None,
    shortfall_percent: Annotated[float | None, Option(min=0.05, max=25, help="Default 1.")] = None,
    time_zone: Annotated[
        str | None, Option(help="Of the daily pattern, and of local times.")
    ] = None,
    output_format: Annotated[Format, Option("--format")] = Format.TABLE,
    column: Annotated[
        str | None, Option(help="The one with requests.", rich_help_panel=_CSV)
    ] = None,
    time_column: Annotated[
        str | None, Option(help="The one with times.", rich_help_panel=_CSV)
    ] = None,
    rate: Annotated[
        bool | None,
        Option("--rate/--count", help="Figures are per second, or per row.", rich_help_panel=_CSV),
    ] = None,
    day_first: Annotated[
        bool | None,
        Option("--day-first/--month-first", help="For dates like 01/02/25.", rich_help_panel=_CSV),
    ] = None,
    query: Annotated[
        str | None,
        Option(help="Requests a second. Default: the manifest's.", rich_help_panel=_PROMETHEUS),
    ] = None,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="The manifest's.", rich_help_panel=_PROMETHEUS)
    ] = None,
    days: Annotated[int, Option(min=1, max=100, rich_help_panel=_PROMETHEUS)] = 28,
    config: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="As for `run`.", rich_help_panel=_PROMETHEUS),
    ] = None,
) -> None:
    """Show what Shorttail would have saved on past traffic, beside HPA, KEDA and Knative."""
    from shorttail.replay import ReplayError, comparison, csvfile, page, report
    from shorttail.replay.fleet import Fleet
    from shorttail.replay.manifest import read_manifest
    from shorttail.tables import TableError

    try:
        resource = read_manifest(manifest) if manifest else None
        policy = _policy(resource, time_zone)
        policy = replace(
            policy,
            capacity_rps=policy.capacity_rps if capacity is None else capacity,
            min_replicas=policy.min_replicas if min_replicas is None else min_replicas,
            max_replicas=max_replicas or policy.max_replicas,
            shortfall=shortfall_percent / 100 if shortfall_percent else policy.shortfall,
        )
        cold_start_seconds = seconds(cold_start)
    except (ReplayError, ValueError) as error:
        fail(error)
    if policy.capacity_rps is None or not _LEAST_CAPACITY <= policy.capacity_rps <= _MOST_CAPACITY:
        fail("give --capacity: the requests a second, above 0, that a replica serves in the SLA")
    if policy.min_replicas > policy.max_replicas:
        fail(f"the minimum of {policy.min_replicas} is above the maximum of {policy.max_replicas}")
    if cold_start_seconds > _LONGEST_COLD_START:
        fail("--cold-start may be at most 1h")

    try:
        if trace.startswith(("http://", "https://")):
            traffic = _from_prometheus(trace, config, query, resource, namespace, days)
        else:
            options = csvfile.CsvOptions(column, time_column, rate, policy.schedule.zone, day_first)
            traffic = csvfile.from_csv(Path(trace), options)
    except (ReplayError, TableError) as error:
        fail(error)
    traffic = replace(traffic, name=printable(traffic.name))
    learning_minutes = min(7 * 1440, len(traffic.rates) // 3)
    fleet = Fleet(traffic, policy, policy.capacity_rps, cold_start_seconds, learning_minutes)
    result = comparison.compare(fleet, (resource.spec.model.gpus if resource else 1) or 1)
    render = {
        Format.TABLE: report.as_table,
        Format.JSON: report.as_json,
        Format.CSV: report.as_csv,
        Format.HTML: page.as_html,
    }[output_format]
    typer.echo(render(result), nl=False)


def _policy(resource: "Manifest | None", time_zone: str | None) -> "Policy":
    from shorttail.api.aideployment import Forecast
    from shorttail.decide.policy import Policy, resolve
    from shorttail.decide.replicas.windows import Schedule

    name = time_zone or (resource.spec.prewarm.time_zone if resource else None)
    try:
        zone = ZoneInfo(name) if name else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        fail(f"{name!r} is not a time zone. Use an IANA name, such as Europe/Dublin")
    if resource is None:
        shortfall = Forecast().shortfall_percent / 100
        return Policy((), 1, 200, schedule=Schedule(zone), shortfall=shortfall)
    policy = resolve(resource.spec, scrape_seconds=15, zone=zone)
    # The replay has one pool, so the regions' minimums count as one.
    kept = sum(region.min_replicas for region in resource.spec.local_regions)
    return replace(
        policy,
        min_replicas=max(policy.min_replicas, kept),
        routed=False,
    )


def _from_prometheus(
    url: str,
    config: Path | None,
    query: str | None,
    resource: "Manifest | None",
    namespace: str | None,
    days: int,
) -> "Trace":
    from shorttail.decide.policy import resolve
    from shorttail.observe.metrics.queries import build_queries
    from shorttail.replay import stored

    settings = read_settings(config, url).prometheus
    if query and (namespace or settings.matchers):
        fail("--query is sent as it is. Put the namespace and any matchers in it")
    if query:
        return stored.from_prometheus(settings, query, "", None, days)
    if resource is None:
        fail("give --query, or a --manifest to take it from")
    policy = resolve(resource.spec, seconds(settings.scrape_interval), UTC)
    arrivals = build_queries(resource.spec, policy).arrivals
    if arrivals is None:
        fail(f"{resource.spec.model.engine} counts no requests. Give --query")
    where = namespace or resource.namespace or "default"
    return stored.from_prometheus(settings, arrivals, where, resource.workloads, days)
