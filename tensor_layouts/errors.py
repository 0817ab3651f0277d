"""The package's exceptions, and the decorator that names the user's call in them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

__all__ = [
    "LayoutError",
    "TensorStorageError",
    "UndecidableError",
    "UnsupportedComposedLayoutError",
]

_Params = ParamSpec("_Params")
_Result = TypeVar("_Result")

_LONGEST_OPERAND = 200


class _Refusal(Exception):
    """An error that prints as ``operation(operands): reason``."""

    _call: tuple[str, tuple[object, ...]] | None = None

    def __str__(self) -> str:
        if self._call is None:
            return super().__str__()
        name, operands = self._call
        return f"{name}({', '.join(map(describe, operands))}): {super().__str__()}"


class LayoutError(_Refusal, ValueError):
    """An operand is malformed, or no result obeys the operation's law."""


class UndecidableError(LayoutError):
    """The answer depends on the value of a symbol. The message says what would settle it."""


class UnsupportedComposedLayoutError(_Refusal, NotImplementedError):
    """The operation has no meaning on the inverse form of a ComposedLayout."""


class TensorStorageError(ValueError):
    """A Tensor's storage is missing, or does not hold every address of its layout."""


def describe(operand: object, depth: int = 0) -> str:
    """An operand as error messages show it: short, however large or deep it is."""
    if isinstance(operand, tuple | list):
        items = [describe(item, depth + 1) for item in operand[:16]] if depth < 6 else ["..."]
        text = f"({', '.join(items)}{', ...' if len(operand) > 16 else ''})"
    else:
        text = getattr(operand, "__name__", None) or str(operand)
    return text if len(text) <= _LONGEST_OPERAND else text[:_LONGEST_OPERAND] + "..."


def operation(function: Callable[_Params, _Result]) -> Callable[_Params, _Result]:
    """Mark a public operation: a refusal from anywhere below it names this call."""

    @functools.wraps(function)
    def named(*args: _Params.args, **kwargs: _Params.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except _Refusal as refusal:
            refusal._call = (function.__name__, (*args, *kwargs.values()))
            raise
        except RecursionError:
            raise LayoutError("an operand is nested too deeply") from None

    return named
