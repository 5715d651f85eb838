"""The commands plugins and plugin."""

import typer

app = typer.Typer()
