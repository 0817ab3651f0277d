"""Long lines of C, broken where a person would break them."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

__all__ = ["comment", "folded", "listed"]

_LINE = 100
_BREAKS = ("&& ", "|| ", ", ", "= ", "< ", "> ", "^ ", "+ ", "- ", "& ", "* ", "/ ", "% ")
"""From the operator that binds least."""
_SHORTEST_PIECE = 24


def comment(text: str) -> str:
    lines = [
        piece
        for line in text.splitlines()
        for piece in textwrap.wrap(line, _LINE - 3, break_on_hyphens=False) or [""]
    ]
    # A backslash at the end of a line would swallow the next one.
    return "\n".join(f"// {line}".rstrip(" \\") for line in lines)


def listed(start: str, items: Sequence[str], end: str, indent: str = "") -> str:
    """On one line if that fits, and else with a line for each item."""
    line = f"{indent}{start}{', '.join(items)}{end}"
    if len(line) <= _LINE:
        return line
    return f"{indent}{start}\n" + ",\n".join(f"{indent}    {item}" for item in items) + end


def folded(line: str) -> str:
    """One line of code, broken after its outermost and loosest operators."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    pieces, depth = [], 0
    while len(line) > _LINE and "//" not in line:
        places = []
        for k, character in enumerate(line[:_LINE]):
            depth += (character in "([") - (character in ")]")
            if k >= len(indent) + _SHORTEST_PIECE and character == " ":
                ranks = (n for n, mark in enumerate(_BREAKS) if line.endswith(mark, 0, k + 1))
                places += [(depth, rank, -k) for rank in ranks]
        if not places:
            break
        depth, _, before = min(places)
        pieces.append(line[:-before])
        line = indent + line[1 - before :]
    return "\n".join([*pieces, line])
