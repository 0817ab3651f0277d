"""The stated limits on nesting and on enumeration."""

from tensor_layouts.errors import LayoutError

__all__ = ["MAX_DEPTH", "MAX_ENUMERATION", "check_depth", "check_enumerable"]

MAX_DEPTH = 32
"""Levels of tuples in a shape, coordinate or tiler, and of ComposedLayouts in one another."""

MAX_ENUMERATION = 1 << 24
"""Elements that a question with no closed form may visit."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LayoutError(f"nesting is deeper than the limit of {MAX_DEPTH} levels")


def check_enumerable(count: int) -> None:
    if count > MAX_ENUMERATION:
        raise LayoutError(
            f"this needs a visit to each of {count} elements, and the limit is {MAX_ENUMERATION}"
        )
