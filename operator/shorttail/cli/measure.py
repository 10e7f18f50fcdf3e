"""`shorttail compare` and `shorttail probe`."""

import asyncio
import json
import os
import statistics
from collections import defaultdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table
from typer import Argument, Option

from shorttail.api.durations import spell
from shorttail.cli.errors import fail
from shorttail.cli.terminal import console, printable

if TYPE_CHECKING:
    import httpx

    from shorttail.compare.running import Endpoint, Trial
    from shorttail.compare.summary import Report


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


Output = Annotated[Format, Option("--format")]
_MISUSE = 2
_LONGEST_WAIT_SECONDS = 1e9
"""A socket raises OverflowError for a timeout that is much longer."""


def _each(what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(
        help=f"{what} Write NAME=VALUE to set it for one endpoint."
    )
    return option


def compare(
    requests: Annotated[
        Path, Argument(help='A JSON Lines file. Each line has "prompt" or "messages".')
    ],
    urls: Annotated[
        list[str],
        Argument(
            metavar="[NAME=]URL...", help="The endpoints. The others are compared with the first."
        ),
    ],
    model: Annotated[list[str] | None, _each("The model to ask for.")] = None,
    key_env: Annotated[list[str] | None, _each("The variable that holds an API key.")] = None,
    body: Annotated[list[str] | None, _each("A JSON object to add to every request.")] = None,
    concurrency: Annotated[
        int, Option(min=1, max=1000, help="How many requests run at once, over all endpoints.")
    ] = 4,
    repeat: Annotated[
        int, Option(min=1, max=1000, help="How many times each request is sent.")
    ] = 1,
    timeout: Annotated[
        float, Option(min=0.001, help="The most seconds that a whole answer may take.")
    ] = 120,
    seed: Annotated[int, Option(min=0, help="The seed for the random order of the requests.")] = 0,
    max_ratio: Annotated[
        float | None,
        Option(
            min=0.01, help="Fail if a p95 is clearly over this multiple of the first endpoint's."
        ),
    ] = None,
    min_correct: Annotated[
        float, Option(min=0, max=100, help="Fail if a lower percentage of answers is as expected.")
    ] = 100,
    output: Output = Format.TABLE,
) -> None:
    """Send the same requests to several endpoints, and compare. Exits with 1 on a failed check."""
    from shorttail.compare import CompareError, cases, running, summary

    try:
        chosen, endpoints = cases.read(requests), _endpoints(urls, model, key_env, body)
    except CompareError as error:
        fail(error, _MISUSE)
    total, errors = len(chosen) * len(endpoints) * repeat, Console(stderr=True)
    if total > running.MOST_TRIALS:
        fail(
            f"{len(chosen):,} requests, to {len(endpoints)} endpoints with --repeat {repeat}, make"
            f" {total:,}. The limit is {running.MOST_TRIALS:,}",
            _MISUSE,
        )
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=errors, transient=True, disable=not errors.is_terminal
    ) as progress:
        task = progress.add_task("Comparing", total=total)

        def finished(_: "Trial") -> None:
            progress.advance(task)
            done = int(progress.tasks[0].completed)
            if not errors.is_terminal and 10 * done // total > 10 * (done - 1) // total:
                errors.print(f"{done} of {total}")

        trials = asyncio.run(
            running.run(
                chosen,
                endpoints,
                repeat=repeat,
                concurrency=concurrency,
                timeout=timeout,
                seed=seed,
                finished=finished,
            )
        )
    report = summary.summarise(trials, [endpoint.name for endpoint in endpoints], seed)
    problems = summary.failures(report, max_ratio, min_correct)
    if output is Format.JSON:
        typer.echo(json.dumps({"endpoints": report, "failures": problems}, indent=2))
    else:
        console().print(_comparison(report, len(chosen)))
    if problems:
        fail("\n".join(problems))


def probe(
    url: Annotated[str, Argument(help="Anything that answers GET, with any status.")],
    count: Annotated[int, Option(min=1, max=100, help="Connections to open.")] = 5,
    timeout: Annotated[
        float, Option(min=0.001, help="The most seconds that each step may take.")
    ] = 10,
    output: Output = Format.TABLE,
) -> None:
    """Measure the time for DNS, connecting, TLS and the first byte of an endpoint."""
    import httpx

    from shorttail.compare import CompareError
    from shorttail.compare import probe as probing

    times: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    statuses = set()
    try:
        for kind, status, stages in probing.rounds(
            _url(url), count, min(timeout, _LONGEST_WAIT_SECONDS)
        ):
            statuses.add(status)
            for stage, seconds in (stages | {"total": sum(stages.values())}).items():
                times[kind][stage].append(seconds)
    except CompareError as error:
        fail(error, _MISUSE)
    except (httpx.HTTPError, OSError, UnicodeError) as error:
        fail(f"{url} cannot be reached: {str(error) or type(error).__name__}")
    medians = {
        k: {s: statistics.median(v) for s, v in stages.items()} for k, stages in times.items()
    }
    if output is Format.JSON:
        typer.echo(json.dumps({"statuses": sorted(statuses), "median_seconds": medians}, indent=2))
        return
    note = f"Medians of {count}. Status {', '.join(map(str, sorted(statuses)))}."
    table = _table(["CONNECTION", "DNS", "CONNECT", "TLS", "FIRST BYTE", "TOTAL"], note)
    for kind, stages in medians.items():
        table.add_row(
            kind, *(spell(stages[s]) if s in stages else "-" for s in (*probing.STAGES, "total"))
        )
    console().print(table)


def _url(text: str) -> "httpx.URL":
    import httpx

    from shorttail.compare import CompareError

    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise CompareError(f"{text} is not a URL: {error}") from error
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise CompareError(f"{text} must be a URL that starts with http:// or https://")
    return url


def _endpoints(urls: list[str], *options: list[str] | None) -> list["Endpoint"]:
    from shorttail.compare import CompareError, cases
    from shorttail.compare.running import Endpoint

    named = [
        u.split("=", 1) if "=" in u.partition("://")[0] else [_url(u).netloc.decode(), u]
        for u in urls
    ]
    names = [name for name, _ in named]
    if len(set(names)) < max(2, len(names)):
        raise CompareError(
            "give two or more endpoints, and tell those on one host apart as NAME=URL"
        )

    def choose(values: list[str] | None, name: str) -> str | None:
        """A value for this endpoint wins over one for all."""
        pairs = (v.split("=", 1) if "=" in v and v[0] != "{" else ["", v] for v in values or ())
        given = {pair[0]: pair[1] for pair in pairs}
        if unknown := given.keys() - {"", *names}:
            raise CompareError(
                f"there is no endpoint {min(unknown)}. There are: {', '.join(names)}"
            )
        return given.get(name, given.get(""))

    found = []
    for name, url in named:
        model, variable, body = (choose(values, name) for values in options)
        key = os.environ.get(variable, "").strip() if variable else None
        if variable and not (key and key.isascii() and key.isprintable()):
            raise CompareError(f"--key-env for {name} must name a variable that holds a key")
        extra = cases.addition(body or "{}", f"--body for {name}")
        found.append(Endpoint(name, str(_url(url)), model, key, extra))
    return found


def _comparison(report: "Report", cases: int) -> Table:
    from shorttail.compare.summary import MEASURES, PERCENTILES

    def cell(figure: "Report | None", measure: str) -> str:
        if figure is None:
            return "-"
        show = "{:.3g}".format if measure == "tokens_per_second" else spell
        text = f"{show(figure['value'])} ({show(figure['low'])}-{show(figure['high'])})"
        ratio = figure.get("ratio")
        return text + ("\n×{value:.2f} ({low:.2f}-{high:.2f})".format(**ratio) if ratio else "")

    few = " Under 60 different requests, those of a p95 are too narrow." * (cases < 60)
    table, results = (
        _table(["", *report], f"In brackets: 95% confidence intervals.{few}"),
        report.values(),
    )
    for measure in MEASURES:
        for percentile in PERCENTILES:
            figures = [result["figures"].get(f"{measure}_p{percentile}") for result in results]
            if any(figures):
                table.add_row(
                    f"{measure.replace('_', ' ')} p{percentile}",
                    *(cell(f, measure) for f in figures),
                )
    for kind in ("input", "output", "cached"):
        means = (result["mean_tokens"].get(kind) for result in results)
        table.add_row(f"{kind} tokens, mean", *("-" if m is None else f"{m:.1f}" for m in means))
    table.add_row(
        "service tier", *(printable(", ".join(r["service_tiers"])) or "-" for r in results)
    )
    table.add_row(
        "as expected", *(f"{r['correct']}/{r['checked']}" if r["checked"] else "-" for r in results)
    )
    table.add_row("failed", *(f"{sum(r['errors'].values())}/{r['requests']}" for r in results))
    return table


def _table(headings: list[str], note: str) -> Table:
    columns = (Column(printable(heading), overflow="fold") for heading in headings)
    return Table(*columns, box=None, pad_edge=False, caption=note, caption_justify="left")
