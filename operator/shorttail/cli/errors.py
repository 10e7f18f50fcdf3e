from typing import NoReturn

import typer


def fail(message: object) -> NoReturn:
    typer.echo(f"shorttail: {message}", err=True)
    raise typer.Exit(1)
