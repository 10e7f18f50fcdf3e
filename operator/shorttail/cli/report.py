"""`shorttail report`."""

import asyncio
import math
import time
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from shorttail.cli.errors import fail
from shorttail.cli.operate import read_settings, read_zone
from shorttail.cli.terminal import printable

_PERIOD, _PROMETHEUS = "The period", "Reading Prometheus"
_HIGHEST_PRICE = 1e9


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    HTML = "html"


def report(
    name: Annotated[
        str | None, typer.Argument(help="One AIDeployment. Without it, all are reported on.")
    ] = None,
    namespace: Annotated[
        str | None,
        Option("--namespace", "-n", help="Only this namespace. Without it, all namespaces."),
    ] = None,
    budget: Annotated[
        str | None,
        Option(help="Only the members of this GPUBudget. --namespace is then the budget's."),
    ] = None,
    price: Annotated[
        float | None, Option(min=0, help="The price of one GPU for an hour, in any currency.")
    ] = None,
    output_format: Annotated[
        Format, Option("--format", "-o", help="html is a single file with plots.")
    ] = Format.TABLE,
    since: Annotated[
        str | None,
        Option(
            help="The start: how long ago, or a date such as 2025-01-31. The default is 30d.",
            rich_help_panel=_PERIOD,
        ),
    ] = None,
    until: Annotated[
        str | None,
        Option(
            help="The end. A date means its first moment. The default is now.",
            rich_help_panel=_PERIOD,
        ),
    ] = None,
    month: Annotated[
        str | None,
        Option(help="A calendar month, such as 2025-01, or: last.", rich_help_panel=_PERIOD),
    ] = None,
    time_zone: Annotated[
        str, Option(help="The time zone of dates and months.", rich_help_panel=_PERIOD)
    ] = "UTC",
    prometheus_url: Annotated[
        str | None,
        Option(
            envvar="PROMETHEUS_URL",
            help="The Prometheus that scrapes the operator.",
            rich_help_panel=_PROMETHEUS,
        ),
    ] = None,
    config: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="A settings file with Prometheus's address and credentials.",
            rich_help_panel=_PROMETHEUS,
        ),
    ] = None,
) -> None:
    """Show whether the SLA was met over a period, what the GPUs cost, and each incident."""
    from shorttail.report import ReportError, figures, formats, period, queries

    if month and (since or until):
        fail("give either --month, or --since and --until")
    if price is not None and not (math.isfinite(price) and price <= _HIGHEST_PRICE):
        fail(f"--price must be a number from 0 to {_HIGHEST_PRICE:,.0f}")
    if budget and "/" in budget:
        namespace, _, budget = budget.partition("/")
    elif name and "/" in name and not budget:
        namespace, _, name = name.partition("/")
    settings, zone = read_settings(config, prometheus_url).prometheus, read_zone(time_zone)
    subject = printable(_subject(name, namespace, budget))
    try:
        now = time.time()
        span = (
            period.of_month(month, zone, now)
            if month
            else period.between(since or "30d", until, zone, now)
        )
        history = asyncio.run(queries.read(settings, queries.Scope(name, namespace, budget), span))
    except ReportError as error:
        fail(error)
    if len(spaces := sorted({each.namespace for each, _ in history.reserved_sums})) > 1:
        fail(f"{' and '.join(spaces)} each have a GPUBudget {budget}. Choose one with --namespace")
    made = figures.work_out(f"SLA report for {subject}", span, history, price)
    if not made.resources:
        fail(
            f"Prometheus has no metrics of {subject} in this period. Check the name, and that"
            " Prometheus scrapes the operator, as with the Helm value serviceMonitor.enabled"
        )
    render: dict[Format, Callable[[figures.Report], str]] = {
        Format.TABLE: partial(formats.as_table, printable=printable),
        Format.JSON: formats.as_json,
        Format.HTML: formats.as_html,
    }
    typer.echo(render[output_format](made), nl=False)


def _subject(name: str | None, namespace: str | None, budget: str | None) -> str:
    within = f"{namespace}/" if namespace else ""
    if budget:
        return f"{name} in " * bool(name) + f"GPUBudget {within}{budget}"
    return f"{within}{name}" if name else f"namespace {namespace}" if namespace else "all models"
