"""What the commands print: labelled lines for people, and JSON for scripts."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer

from tensor_layouts.core.tuples import format_tree

__all__ = ["JSON_VERSION", "as_text", "check_source_path", "print_json", "print_rows"]

JSON_VERSION = 1

_LABEL_WIDTH = 12
_COMPILED = {".cubin", ".fatbin", ".o", ".ptx", ".so"}


def check_source_path(path: Path) -> None:
    """Refuse a name that asks for something else than a file of CUDA source."""
    if str(path) == "-" or path.suffix.lower() in _COMPILED:
        problem = f"this writes a file of CUDA source, so use a name such as copy.cu, not {path}"
        raise typer.BadParameter(problem, param_hint="--output")


def as_text(value: Any) -> str:
    """A value as `eval` would read it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(as_text, value))}{',' * (len(value) == 1)})"
    return str(value)


def print_json(**fields: Any) -> None:
    """One line. Tuples become lists; layouts, symbols and other strides become their text."""
    print(json.dumps({"version": JSON_VERSION, **fields}, default=str))


def print_rows(rows: Iterable[tuple[str, Any]]) -> None:
    for label, value in rows:
        text = ("no", "yes")[value] if isinstance(value, bool) else format_tree(value)
        print(f"{label:{_LABEL_WIDTH}} " + text.replace("\n", "\n " + " " * _LABEL_WIDTH))
