"""The commands diff, init and schema."""

import typer

app = typer.Typer()
