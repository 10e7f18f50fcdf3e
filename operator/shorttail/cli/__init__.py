"""The `shorttail` command. Each command imports what it needs, so that all start quickly."""

import typer

from shorttail.cli import inspect, measure, operate, replay, report, sandbox

app = typer.Typer(
    help="Shorttail holds latency SLAs for AI inference on Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(inspect.status)
app.command()(inspect.doctor)
app.command()(inspect.restore)
app.command()(report.report)
app.command()(replay.replay)
app.command()(measure.compare)
app.command()(measure.probe)
app.command()(operate.run)
app.command()(operate.crds)
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    app()
