"""The commands, gathered. Each imports what it needs when it runs, so that help is quick."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tensor_layouts

__all__ = ["main"]

PROGRAM = "tensor-layouts"

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Look at CuTe and Triton layouts, compute with them, and turn them into CUDA kernels."""
    if version or context.invoked_subcommand is None:
        print(f"{PROGRAM} {tensor_layouts.__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its status: 1 if it failed, 2 if it was called wrongly."""
    try:
        status = app(arguments, prog_name=PROGRAM, standalone_mode=False)
    except Exception as error:
        # typer's usage errors have these two; their class differs between its versions.
        message = getattr(error, "format_message", error.__str__)() or type(error).__name__
        print(f"{PROGRAM}: error: {' '.join(message.split())}", file=sys.stderr)
        return int(getattr(error, "exit_code", 1))
    return status if isinstance(status, int) else 0
