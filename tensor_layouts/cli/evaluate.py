"""``tensor-layouts eval``: the algebra on pasted layouts."""

from __future__ import annotations

import contextlib
import inspect
import io
from typing import TYPE_CHECKING, Annotated

import typer

from tensor_layouts.cli.inputs import File, Json, Shape, reading
from tensor_layouts.cli.outputs import as_text, print_json

if TYPE_CHECKING:
    from tensor_layouts.notation.reader import Step

__all__ = ["evaluate"]


def evaluate(
    expressions: Annotated[
        list[str] | None,
        typer.Argument(metavar="EXPRESSION", help="Expressions, and NAME=... definitions."),
    ] = None,
    file: File = None,
    shape: Shape = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show the working.")] = False,
    as_json: Json = False,
) -> None:
    """Evaluate an expression of the layout algebra.

    The functions are the Python package's: compose, complement, coalesce, the divides, products
    and inverses, tile_to_shape, upcast, size, cosize and their kin. Call a named layout for its
    value at a coordinate.

    \b
    Examples:
      tensor-layouts eval "compose((6,2):(8,2), (4,3):(3,1))" --explain
      tensor-layouts eval "A=(_8,_64):(_64,_1)" "zipped_divide(A, (4,8))" "A(1,2)"
    """
    with reading(expressions, file, shape, offsets=True) as reader:
        values = reader.values()
    working = [*map(_working, reader.steps)] if explain else []
    if as_json:
        for value in values:
            print_json(result=value, **({"working": working} if explain else {}))
    else:
        print(*(f"{step}\n" for step in working), *map(as_text, values), sep="\n")


def _working(step: Step) -> str:
    from tensor_layouts.algebra.compose import compose, composition
    from tensor_layouts.analysis.derivations import _STEPS, explain

    function, args, named, result = step
    operands = inspect.signature(function).bind(*args, **named).args
    function = compose if function is composition else function
    if function not in _STEPS:
        return f"{function.__name__}({', '.join(map(as_text, operands))}) = {as_text(result)}"
    with contextlib.redirect_stdout(io.StringIO()):
        return explain(function, *operands)
