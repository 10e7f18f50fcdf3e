"""`shorttail replay`."""

import math
import re
from collections import Counter
from dataclasses import replace
from datetime import UTC
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from shorttail.api.durations import seconds
from shorttail.api.gpubudget import Spare
from shorttail.cli.errors import fail
from shorttail.cli.operate import read_settings, read_zone
from shorttail.cli.terminal import printable

if TYPE_CHECKING:
    from shorttail.decide.policy import Policy
    from shorttail.replay.fleet import Fleet
    from shorttail.replay.manifest import Manifest
    from shorttail.replay.shared_gpus import SharedGpus
    from shorttail.replay.trace import Trace

_CSV, _PROMETHEUS = "Reading a file", "Reading Prometheus"
_SHARING = "Sharing GPUs between models"
_URLS = ("http://", "https://")
_MOST_MODELS = 20
_LONGEST_COLD_START = 3600
_LEAST_CAPACITY, _MOST_CAPACITY = 1e-9, 1e100
"""Outside this range the arithmetic of a replay overflows."""


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


class TimeUnit(StrEnum):
    SECONDS = "s"
    MILLISECONDS = "ms"
    MICROSECONDS = "us"
    NANOSECONDS = "ns"
    MINUTES = "min"


def replay(
    traces: Annotated[
        list[str],
        typer.Argument(
            metavar="TRACE...",
            help="A CSV or JSON Lines file, or a Prometheus URL. With --gpus, one file a model.",
        ),
    ],
    capacity: Annotated[
        float | None,
        Option(help="The requests a second that one replica can serve within the SLA."),
    ] = None,
    cold_start: Annotated[
        str, Option(help="The time from ordering a replica until it can serve.")
    ] = "5m",
    manifest: Annotated[
        Path | None,
        Option("--manifest", "-f", help="A file with an AIDeployment to take the settings from."),
    ] = None,
    min_replicas: Annotated[
        int | None, Option("--min", min=0, max=1000, help="The fewest replicas. The default is 1.")
    ] = None,
    max_replicas: Annotated[
        int | None, Option("--max", min=1, max=1000, help="The most replicas. The default is 200.")
    ] = None,
    shortfall_percent: Annotated[
        float | None,
        Option(min=0.05, max=25, help="The share of requests that may be late. The default is 1."),
    ] = None,
    time_zone: Annotated[
        str | None, Option(help="The time zone of the daily pattern, and of times that name none.")
    ] = None,
    output_format: Annotated[
        Format, Option("--format", help="html is a single file with plots.")
    ] = Format.TABLE,
    gpus: Annotated[
        int | None,
        Option(
            min=1,
            max=10_000,
            help="The number of GPUs that the models share.",
            rich_help_panel=_SHARING,
        ),
    ] = None,
    spare: Annotated[
        Spare | None,
        Option(
            case_sensitive=False,
            help="Warm runs extra replicas on idle GPUs. The default is Release.",
            rich_help_panel=_SHARING,
        ),
    ] = None,
    priority: Annotated[
        str | None,
        Option(
            help="A priority for each file, such as 0,1,1. 0 is served first.",
            rich_help_panel=_SHARING,
        ),
    ] = None,
    column: Annotated[
        str | None,
        Option(help="The heading of the column with the requests.", rich_help_panel=_CSV),
    ] = None,
    time_column: Annotated[
        str | None, Option(help="The heading of the column with the times.", rich_help_panel=_CSV)
    ] = None,
    rate: Annotated[
        bool | None,
        Option(
            "--rate/--count",
            help="Whether the figures are requests a second, or counts.",
            rich_help_panel=_CSV,
        ),
    ] = None,
    per_request: Annotated[
        bool,
        Option(
            "--per-request",
            help="Each row is one request. Needed only if the headings do not show that.",
            rich_help_panel=_CSV,
        ),
    ] = False,
    time_unit: Annotated[
        TimeUnit | None,
        Option(help="The unit of times that count from the file's start.", rich_help_panel=_CSV),
    ] = None,
    day_first: Annotated[
        bool | None,
        Option(
            "--day-first/--month-first",
            help="How to read a date like 01/02/25.",
            rich_help_panel=_CSV,
        ),
    ] = None,
    query: Annotated[
        str | None,
        Option(
            help="PromQL for the requests a second. By default it comes from the manifest.",
            rich_help_panel=_PROMETHEUS,
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        Option(
            "--namespace",
            "-n",
            help="The namespace in which the manifest's model runs.",
            rich_help_panel=_PROMETHEUS,
        ),
    ] = None,
    days: Annotated[
        int,
        Option(
            min=1, max=100, help="How many days of traffic to read.", rich_help_panel=_PROMETHEUS
        ),
    ] = 28,
    config: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="A settings file with Prometheus's credentials.",
            rich_help_panel=_PROMETHEUS,
        ),
    ] = None,
) -> None:
    """Show what Shorttail would have done with past traffic, beside HPA, KEDA and Knative."""
    from shorttail.replay import ReplayError, csvfile
    from shorttail.replay.fleet import Fleet, wishes
    from shorttail.replay.manifest import read_manifest
    from shorttail.replay.shared_gpus import Member, SharedGpus
    from shorttail.replay.trace import overlap
    from shorttail.tables import TableError

    if gpus is None and (len(traces) > 1 or spare or priority):
        fail("give --gpus: the number of GPUs that the models share")
    if gpus is not None:
        _check_sharing(traces, output_format)
    if per_request and (column or rate is not None):
        fail("--per-request counts the rows, so it takes no --column, --rate or --count")
    priorities = _priorities(priority, len(traces))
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

    if gpus is not None and policy.shortfall is None:
        fail("--gpus needs the forecast, which the manifest turns off. Give --shortfall-percent")
    gpus_per_replica = (resource.spec.model.gpus if resource else 1) or 1
    if gpus is not None and (least := len(traces) * policy.min_replicas * gpus_per_replica) > gpus:
        fail(f"the models' minimums need {least} GPUs, and --gpus is {gpus}")

    try:
        if traces[0].startswith(_URLS):
            read = [_from_prometheus(traces[0], config, query, resource, namespace, days)]
        else:
            options = csvfile.CsvOptions(
                column, time_column, rate, policy.schedule.zone, day_first, per_request, time_unit
            )
            read = [csvfile.from_csv(Path(trace), options) for trace in traces]
        read = overlap(read) if len(read) > 1 else read
    except (ReplayError, TableError) as error:
        fail(error)
    learning_minutes = min(7 * 1440, len(read[0].rates) // 3)
    fleets = [
        Fleet(
            replace(traffic, name=printable(traffic.name)),
            policy,
            policy.capacity_rps,
            cold_start_seconds,
            learning_minutes,
        )
        for traffic in read
    ]
    if gpus is None:
        text = _alone(fleets[0], gpus_per_replica, output_format)
    else:
        for fleet in fleets:
            if all(map(math.isnan, fleet.trace.rates[learning_minutes:])):
                fail(f"{fleet.trace.name} has no figures in the minutes that would be scored")
        members = [
            Member(_model_name(trace), fleet, rank, gpus_per_replica, list(wishes(fleet)))
            for trace, fleet, rank in zip(traces, fleets, priorities, strict=True)
        ]
        text = _together(SharedGpus(members, spare is Spare.WARM), gpus, output_format)
    for traffic in read if output_format is Format.CSV else ():
        for note in traffic.notes:
            typer.echo(printable(f"{traffic.name}: {note}"), err=True)
    typer.echo(text, nl=False)


def _together(shared: "SharedGpus", gpus: int, output_format: Format) -> str:
    from shorttail.replay import shared_report

    render = {
        Format.TABLE: shared_report.as_table,
        Format.JSON: shared_report.as_json,
        Format.CSV: shared_report.as_csv,
    }
    return render[output_format](shared, gpus)


def _alone(fleet: "Fleet", gpus_per_replica: int, output_format: Format) -> str:
    from shorttail.replay import comparison, page, report

    render = {
        Format.TABLE: report.as_table,
        Format.JSON: report.as_json,
        Format.CSV: report.as_csv,
        Format.HTML: page.as_html,
    }
    return render[output_format](comparison.compare(fleet, gpus_per_replica))


def _model_name(trace: str) -> str:
    return printable(Path(trace).stem)


def _check_sharing(traces: list[str], output_format: Format) -> None:
    if len(traces) > _MOST_MODELS:
        fail(f"{len(traces)} files were given. The limit is {_MOST_MODELS}")
    if any(trace.startswith(_URLS) for trace in traces):
        fail("--gpus takes CSV files, one for each model")
    if output_format is Format.HTML:
        fail("with --gpus, --format is table, json or csv")
    name, count = Counter(map(_model_name, traces)).most_common(1)[0]
    if count > 1:
        fail(f"{count} files are called {name}. A file's name is its model's, so rename them")


def _priorities(text: str | None, models: int) -> list[int]:
    parts = ["0"] * models if text is None else text.split(",")
    if len(parts) != models or not all(re.fullmatch(r" *[0-9]{1,3} *", part) for part in parts):
        fail(f"--priority takes a number from 0 to 999 for each of the {models} files, with commas")
    return list(map(int, parts))


def _policy(resource: "Manifest | None", time_zone: str | None) -> "Policy":
    from shorttail.api.aideployment import Forecast
    from shorttail.decide.policy import Policy, resolve
    from shorttail.decide.replicas.windows import Schedule

    name = time_zone or (resource.spec.prewarm.time_zone if resource else None)
    zone = read_zone(name) if name else UTC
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
