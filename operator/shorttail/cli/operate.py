"""`shorttail run` and `shorttail crds`."""

import asyncio
import logging
from datetime import tzinfo
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import typer
import yaml
from pydantic import ValidationError

from shorttail.api import crds as definitions
from shorttail.api.settings import Settings
from shorttail.cli.errors import fail
from shorttail.cli.terminal import PrintableLog


def run(
    config: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="A settings file with Prometheus's address and credentials.",
        ),
    ] = None,
    prometheus_url: Annotated[
        str | None,
        typer.Option(
            envvar="PROMETHEUS_URL",
            help="Prometheus's address. It overrides the one in the settings file.",
        ),
    ] = None,
    health_port: Annotated[
        int | None, typer.Option(help="Serve /healthz and /metrics on this port.")
    ] = None,
) -> None:
    """Run the operator against the current cluster."""
    from shorttail.kube.client import ApiError
    from shorttail.runtime import main

    settings = read_settings(config, prometheus_url)
    main.log_to_stderr(settings)
    for handler in logging.getLogger().handlers:
        handler.setFormatter(PrintableLog(handler.formatter))
    try:
        asyncio.run(main.run(settings, health_port))
    except ApiError as error:
        fail(error)


def crds() -> None:
    """Print the CustomResourceDefinitions."""
    typer.echo(definitions.to_yaml(*definitions.definitions()), nl=False)


def read_settings(config: Path | None, prometheus_url: str | None) -> Settings:
    try:
        given = (yaml.safe_load(config.read_bytes()) if config else None) or {}
    except RecursionError:
        fail(f"{config} is nested too deeply")
    # The library lets through whatever a constructor raises, as for the date 2025-02-30.
    except (yaml.YAMLError, OSError, ValueError, LookupError, AttributeError) as error:
        fail(f"{config} is not YAML: {error}")
    if not isinstance(given, dict) or not isinstance(given.get("prometheus") or {}, dict):
        fail(f"{config} must be a mapping, with its Prometheus settings under prometheus")
    prometheus = (given.get("prometheus") or {}) | (
        {"url": prometheus_url} if prometheus_url else {}
    )
    if "url" not in prometheus:
        fail("say where Prometheus is, with --prometheus-url or in the --config file")
    try:
        return Settings.model_validate(given | {"prometheus": prometheus})
    except ValidationError as invalid:
        fail("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors()))


def read_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        fail(f"{name!r} is not a time zone. Use an IANA name, such as Europe/Dublin")
