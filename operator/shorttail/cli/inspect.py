"""`shorttail status`, `doctor` and `restore`: the commands that look at a cluster as you."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from rich.live import Live
from typer import Option

from shorttail.cli import terminal
from shorttail.cli.errors import fail
from shorttail.cli.terminal import indented, printable

if TYPE_CHECKING:
    from shorttail.kube.client import Client
    from shorttail.kube.kinds import Body

Namespace = Annotated[
    str | None, Option("--namespace", "-n", help="The namespace. The default is kubectl's.")
]
Context = Annotated[str | None, Option(help="The kubeconfig context.")]
Kubeconfig = Annotated[str | None, Option(help="The kubeconfig file.")]

_WATCH_SECONDS = 1


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


def status(
    name: Annotated[
        str | None, typer.Argument(help="One AIDeployment. Without it, all are shown.")
    ] = None,
    namespace: Namespace = None,
    everywhere: Annotated[
        bool, Option("--all-namespaces", "-A", help="Look in every namespace.")
    ] = False,
    watch: Annotated[
        bool, Option("--watch", "-w", help="Keep running, and show each change.")
    ] = False,
    output: Annotated[
        Output, Option("--output", "-o", help="Text for people, or JSON.")
    ] = Output.TEXT,
    promql: Annotated[
        bool, Option("--promql", help="Also print the Prometheus queries behind the figures.")
    ] = False,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show whether each SLA is met now, and what Shorttail is doing about it."""
    from shorttail.cli import drawing
    from shorttail.kube import kinds

    console = terminal.console()

    async def read(client: "Client") -> list["Body"]:
        where = None if everywhere else namespace or client.default_namespace
        resources = [item async for item in client.items(kinds.AI_DEPLOYMENT, where)]
        found = [r for r in resources if name in (None, r["metadata"]["name"])]
        place = f"in namespace {where}" if where else "in any namespace"
        if name and not found:
            fail(f"there is no AIDeployment {name} {place}")
        if not (found or watch):
            typer.echo(printable(f"No AIDeployments {place}."), err=True)
        return found

    def as_json(resources: list["Body"]) -> str:
        items = [drawing.as_data(resource, promql) for resource in resources]
        one = name is not None and not everywhere
        return json.dumps(items[0] if one else {"items": items}, indent=None if watch else 2)

    async def show(client: "Client") -> None:
        in_place = watch and output is Output.TEXT and not promql and console.is_terminal
        shown = None
        with (
            Live(console=console, auto_refresh=False)
            if in_place
            else contextlib.nullcontext() as live
        ):
            while True:
                resources = await read(client)
                if live:
                    live.update(drawing.draw(resources), refresh=True)
                elif resources != shown and output is Output.JSON:
                    typer.echo(as_json(resources))
                elif resources != shown:
                    console.print(drawing.draw(resources))
                    for line in drawing.query_lines(resources) if promql else ():
                        typer.echo(line)
                if not watch:
                    return
                shown = resources
                await asyncio.sleep(_WATCH_SECONDS)

    _connected(show, context, kubeconfig)


def doctor(context: Context = None, kubeconfig: Kubeconfig = None) -> None:
    """Check the installation, and say how to fix what is wrong."""
    from shorttail.cli import checks

    console = terminal.console()
    styles = {"ok": "green", "note": "yellow", "FAIL": "bold red"}

    async def examine(client: "Client") -> None:
        marks = set()
        async for result in checks.run_all(client):
            console.print(f"{result.mark:5}", style=styles[result.mark], end="")
            console.print(f"{result.subject:14}{indented(result.message, 19)}", soft_wrap=True)
            marks.add(result.mark)
        if marks == {"note"}:
            fail("nothing could be checked. It needs the right to list pods, nodes and CRDs")
        raise typer.Exit(int("FAIL" in marks))

    _connected(examine, context, kubeconfig)


def restore(
    route: Annotated[str, typer.Argument(help="An HTTPRoute of your own.")],
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Put back the weights that a route had before Shorttail changed them."""
    from shorttail.act import routes
    from shorttail.kube import kinds
    from shorttail.observe.cache.reading import read_route

    async def put_back(client: "Client") -> None:
        where = namespace or client.default_namespace
        found = [
            r async for r in client.items(kinds.HTTP_ROUTE, where) if r["metadata"]["name"] == route
        ]
        if not found:
            fail(f"there is no HTTPRoute {route} in namespace {where}")
        if not (operations := routes.restored(read_route(found[0]))):
            fail(f"HTTPRoute {route} has no original weights on record")
        async for resource in client.items(kinds.AI_DEPLOYMENT, where):
            spec, name = resource["spec"], resource["metadata"]["name"]
            if (
                spec["mode"] == "Enforce"
                and spec.get("routing", {}).get("existing", {}).get("name") == route
            ):
                fail(
                    f"AIDeployment {name} would change them again. Delete it, or set mode: Observe"
                )
        await client.patch(kinds.HTTP_ROUTE.path(where, route), operations)
        typer.echo(f"HTTPRoute {printable(route)} has its original weights.")

    _connected(put_back, context, kubeconfig)


def _connected(
    work: Callable[["Client"], Awaitable[None]], context: str | None, kubeconfig: str | None
) -> None:
    from shorttail.kube.client import ApiError, connect

    async def run() -> None:
        async with connect(context, kubeconfig) as client:
            await work(client)

    try:
        asyncio.run(run())
    except ApiError as error:
        fail(
            "Shorttail's CRDs are not installed. Run: shorttail doctor"
            if error.status == 404
            else error
        )
