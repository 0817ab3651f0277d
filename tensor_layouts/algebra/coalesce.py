"""Simplifying a layout without changing its values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensor_layouts.algebra.tiler import by_mode
from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import is_inverse_form, on_domain
from tensor_layouts.core.layout import Layout, from_modes
from tensor_layouts.core.scalars import as_scalar
from tensor_layouts.core.tuples import Tree, transform_tuple
from tensor_layouts.errors import operation

__all__ = ["coalesce", "filter"]


@operation
def coalesce(obj: Any, profile: Tree = None) -> Any:
    """The same values from the fewest modes: ``result(i) == obj(i)`` for ``i < size(obj)``.

    With a tuple ``profile``, each mode that it has a leaf for is coalesced on its own.

    >>> layout = Layout((2, (1, 6)), (1, (6, 2)))
    >>> print(coalesce(layout), "and", coalesce(layout, (1, 1)))
    12 : 1 and (2, 6) : (1, 2)
    """
    if profile is None and type(obj) is Layout:
        return _coalesce(obj)
    return obj if is_inverse_form(obj) else _by_profile(_coalesce, obj, profile)


@operation
def filter(obj: Any, profile: Tree = None) -> Any:
    """`coalesce` without the modes of stride 0, which only repeat values."""
    return _by_profile(_filter, obj, profile)


def _coalesce(layout: Layout) -> Layout:
    return from_modes(flat.coalesce(layout._modes), layout._kind)


def _filter(layout: Layout) -> Layout:
    moving = [(extent, stride) for extent, stride in layout._modes if stride != 0 or extent == 0]
    return from_modes(flat.coalesce(moving), layout._kind)


def _by_profile(simplify: Callable[[Layout], Layout], obj: Any, profile: Tree) -> Any:
    marks = transform_tuple(profile, lambda x: 1 if x is None else as_scalar(x, "a profile leaf"))
    return on_domain(
        obj, lambda layout: by_mode(lambda m, _: simplify(m), layout, marks, keep_rest=True)
    )
