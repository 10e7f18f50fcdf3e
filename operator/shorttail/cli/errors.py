from typing import NoReturn

import typer

from shorttail.cli.terminal import indented


def fail(message: object, status: int = 1) -> NoReturn:
    typer.echo(f"shorttail: {indented(message)}", err=True)
    raise typer.Exit(status)
