"""`shorttail sandbox`."""

import asyncio
import math
import os
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from shorttail.cli.errors import fail
from shorttail.cli.terminal import printable

app = typer.Typer(help="A real cluster on this machine, with simulated GPUs.", no_args_is_help=True)

Name = Annotated[
    str, typer.Argument(help="A program, such as prometheus, traefik or kube-apiserver.")
]


class Engine(StrEnum):
    SIMULATED = "simulated"
    VLLM = "vllm"


EngineOption = Annotated[
    Engine,
    typer.Option(help="Run a simulated engine, or real vLLM with a timer in place of the GPU."),
]


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[
        list[str] | None, typer.Argument(help="The command to run. The default is a shell.")
    ] = None,
    install: Annotated[bool, typer.Option(help="Install Shorttail's chart first.")] = True,
    values: Annotated[
        list[str] | None, typer.Option("--set", help="A Helm value, as KEY=VALUE.")
    ] = None,
    upstream_crds: Annotated[
        Path | None,
        typer.Option(
            envvar="SHORTTAIL_UPSTREAM_CRDS",
            exists=True,
            file_okay=False,
            help="A folder of Gateway API and Prometheus Operator CRDs, in place of open schemas.",
        ),
    ] = None,
    engine: EngineOption = Engine.SIMULATED,
) -> NoReturn:
    """Boot the cluster, install the chart, run COMMAND inside, and exit with its status."""
    check()
    from shorttail.sandbox import SandboxError, tools
    from shorttail.sandbox.options import Options
    from shorttail.sandbox.vllm import install as vllm

    try:
        programs = tools.ensure()
        real_engine = vllm.ensure() if engine is Engine.VLLM else None
    except SandboxError as error:
        fail(error)
    options = Options(
        programs=programs,
        command=command or [os.environ.get("SHELL", "/bin/sh")],
        install=install,
        values=values or [],
        vllm=real_engine,
        upstream_crds=upstream_crds,
    )
    # A new process image, because the download leaves threads and unshare allows none.
    inside = ["-m", "shorttail.sandbox.supervisor", options.model_dump_json()]
    os.execv(sys.executable, [sys.executable, "-m", "shorttail.sandbox.isolation", *inside])


@app.command()
def check() -> None:
    """Exit with 0 if the sandbox can run here, or say why not."""
    from shorttail.sandbox import isolation

    if obstacle := isolation.obstacle():
        fail(obstacle)


@app.command()
def stop(program: Name) -> None:
    """Inside the sandbox: stop one of the cluster's programs."""
    _control("stop", program)


@app.command()
def start(program: Name) -> None:
    """Inside the sandbox: start a program that was stopped, or `peer`, a second cluster."""
    _control("start", program)


@app.command()
def demo(
    trace: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A CSV of requests to replay."),
    ] = None,
    engine: EngineOption = Engine.SIMULATED,
) -> None:
    """Show Shorttail's main job, live. Exits with 1 if a step does not happen."""
    from shorttail.sandbox import SandboxError, isolation
    from shorttail.sandbox.demo import story, traffic
    from shorttail.tables import TableError

    try:
        requests = traffic.from_trace(trace) if trace else traffic.generated()
        if isolation.STATE_VARIABLE in os.environ:
            requests = replace(requests, description=printable(requests.description))
            story.tell(requests, real_vllm=engine is Engine.VLLM)
            return
    except (SandboxError, TableError) as error:
        fail(error)
    again = [sys.executable, "-m", "shorttail", "sandbox", "demo", f"--engine={engine}"]
    run([*again, f"--trace={trace}"] if trace else again, engine=engine)


@app.command()
def traffic(
    host: Annotated[str, typer.Argument(help="The host name of an HTTPRoute.")],
    model: Annotated[str, typer.Option(help="The model to ask for.")] = "chat",
    rate: Annotated[float, typer.Option(min=0.1, max=100, help="Requests a second.")] = 5,
    minutes: Annotated[float, typer.Option(min=0.1, max=120, help="How long to go on.")] = 60,
) -> None:
    """Inside the sandbox: send short chat requests through the gateway."""
    from shorttail.sandbox.load import LoadGenerator, Request

    _require_sandbox()
    if not math.isfinite(rate + minutes):
        fail("--rate and --minutes must be numbers")
    requests = (Request(n / rate, 100, 16) for n in range(round(60 * minutes * rate)))
    load = LoadGenerator(os.environ["GATEWAY_URL"], model, {"Host": printable(host)})
    asyncio.run(load.send(requests))


def _require_sandbox() -> None:
    from shorttail.sandbox import isolation

    if isolation.STATE_VARIABLE not in os.environ:
        fail("this works inside `shorttail sandbox run`")


def _control(verb: str, program: str) -> None:
    import httpx

    from shorttail.sandbox.options import CONTROL_URL

    _require_sandbox()
    response = httpx.post(f"{CONTROL_URL}/{verb}/{program}", timeout=None)
    if response.is_error:
        fail(response.text)
