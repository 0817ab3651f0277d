"""The error for text that cannot be read, and the limits on text."""

from tensor_layouts.errors import LayoutError

__all__ = ["MAX_LENGTH", "MAX_NESTING", "ParseError", "error_at"]

MAX_LENGTH = 16_384
"""Characters in one text."""

MAX_NESTING = 40
"""Levels of brackets: the deepest shape, and a few wrappers round it."""

_CONTEXT = 40


class ParseError(LayoutError):
    """Text that is no layout. ``line`` and ``column`` count from 1 and point at the cause."""

    line = 1
    column = 1
    _problem = ""


def error_at(text: str, index: int, problem: str) -> ParseError:
    """The error for a problem at ``text[index]``. Its note shows the place with a caret."""
    before, after = text[:index].split("\n"), text[index:].partition("\n")[0]
    head = before[-1].removeprefix("\ufeff")
    line, column = len(before), len(head) + 1
    where = (
        f"line {line}, column {column}" if "\n" in text.strip() or line > 1 else f"column {column}"
    )
    error = ParseError(f"{where}: {problem}")
    error.line, error.column, error._problem = line, column, problem
    head = head[-_CONTEXT:]
    excerpt = "".join(c if c.isprintable() else " " for c in head + after[:_CONTEXT])
    error.add_note(f"  {excerpt}\n  {' ' * len(head)}^")
    return error
