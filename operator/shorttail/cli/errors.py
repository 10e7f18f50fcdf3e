from typing import NoReturn

import typer


def fail(message: object, status: int = 1) -> NoReturn:
    typer.echo(f"shorttail: {message}", err=True)
    raise typer.Exit(status)
