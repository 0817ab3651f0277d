"""Which elements of a shape a slice picks."""

from __future__ import annotations

from tensor_layouts.core.limits import check_depth
from tensor_layouts.core.scalars import as_int
from tensor_layouts.core.tuples import Tree, as_tuple, format_tree, product
from tensor_layouts.errors import LayoutError

__all__ = ["format_slice", "selected"]


def selected(spec: Tree, shape: Tree, depth: int = 0) -> list[int]:
    """The 1-D indices under a coordinate whose leaves are integers, ranges or ``None``.

    >>> selected((slice(1, 3), None), (4, 2))
    [1, 2, 5, 6]
    """
    check_depth(depth)
    count = product(shape)
    if spec is None or isinstance(spec, slice):
        return list(range(count)[spec or slice(None)])
    if not isinstance(spec, tuple | list):
        index = as_int(spec, "a coordinate of a slice")
        if not 0 <= index < count:
            raise LayoutError(f"the slice has {index}, outside the shape {format_tree(shape)}")
        return [index]
    modes = as_tuple(shape)
    if len(spec) != len(modes):
        raise LayoutError(f"the slice has {len(spec)} entries for the shape {format_tree(shape)}")
    indices, step = [0], 1
    for part, mode in zip(spec, modes, strict=True):
        indices = [i + step * j for j in selected(part, mode, depth + 1) for i in indices]
        step *= product(mode)
    return indices


def format_slice(spec: Tree) -> str:
    """A slice as it would stand between brackets, such as ``(1:3, :)``."""
    if isinstance(spec, tuple | list):
        return f"({', '.join(map(format_slice, spec))})"
    if isinstance(spec, slice):
        ends = [spec.start, spec.stop] + [spec.step] * (spec.step is not None)
        return ":".join("" if end is None else str(end) for end in ends)
    return ":" if spec is None else str(spec)
