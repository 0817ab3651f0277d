"""Nested tuples: shapes, strides, coordinates and profiles."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from tensor_layouts.core.limits import check_depth, check_enumerable
from tensor_layouts.core.scalars import as_scalar, public, refusal
from tensor_layouts.errors import LayoutError, describe, operation

__all__ = [
    "IntOrIntTuple",
    "as_list",
    "as_shape",
    "as_tuple",
    "compatible",
    "compute_col_major_strides",
    "compute_row_major_strides",
    "congruent",
    "coords_all_none",
    "elem_scale",
    "fold",
    "fold_accumulate",
    "has_none",
    "inner_product",
    "is_int",
    "is_iterable",
    "is_pure_shape",
    "is_scalar",
    "is_tuple",
    "normalize",
    "prefix_product",
    "product_each",
    "suffix_product",
    "transform_tuple",
    "tuple_max",
    "unwrap",
    "weakly_congruent",
    "zip_transform",
]

IntOrIntTuple: TypeAlias = int | tuple["IntOrIntTuple", ...]

Tree: TypeAlias = Any
"""A leaf, or a tuple of trees."""


def leaves(tree: Tree, depth: int = 0) -> list[Any]:
    if not isinstance(tree, tuple | list):
        return [tree]
    check_depth(depth + 1)
    return [leaf for item in tree for leaf in leaves(item, depth + 1)]


def refill(profile: Tree, items: Iterator[Any]) -> Tree:
    """``profile`` with each leaf replaced by the next item."""
    if isinstance(profile, tuple | list):
        return tuple([refill(item, items) for item in profile])
    return next(items)


def nesting(tree: Tree, depth: int = 0) -> int:
    if not isinstance(tree, tuple | list):
        return 0
    check_depth(depth + 1)
    return max((1 + nesting(item, depth + 1) for item in tree), default=0)


def extents(shape: Tree) -> list[Any]:
    """The leaves of a shape, checked, as scalars."""
    checked = [as_scalar(leaf, "an extent") for leaf in leaves(shape)]
    if any(extent < 0 for extent in checked):
        raise LayoutError(f"an extent cannot be negative: {describe(shape)}")
    return checked


def product(shape: Tree) -> Any:
    return public(math.prod(extents(shape)))


def format_tree(tree: Tree) -> str:
    return f"({', '.join(map(format_tree, tree))})" if isinstance(tree, tuple) else str(tree)


def is_tuple(x: object) -> bool:
    """Whether ``x`` is a tuple."""
    return isinstance(x, tuple)


def is_int(x: object) -> bool:
    """Whether ``x`` is a Python or NumPy integer. A bool is not."""
    import numbers

    return isinstance(x, numbers.Integral) and not isinstance(x, bool)


def is_scalar(x: object) -> bool:
    """Another name for `is_int`."""
    return is_int(x)


def is_iterable(x: object) -> bool:
    """Whether ``x`` can be iterated over and is not text."""
    return isinstance(x, Iterable) and not isinstance(x, str | bytes)


def is_pure_shape(t: Tree) -> bool:
    """Whether every leaf is an integer."""
    return all(map(is_int, leaves(t)))


def has_none(a: Tree) -> bool:
    """Whether some leaf is ``None``."""
    return any(leaf is None for leaf in leaves(a))


def coords_all_none(a: Tree) -> bool:
    """Whether every leaf is ``None``."""
    return all(leaf is None for leaf in leaves(a))


def as_tuple(x: Any) -> tuple[Any, ...]:
    """The top-level items; a leaf counts as one."""
    if not is_iterable(x):
        return (x,)
    check_enumerable(operator.length_hint(x))
    return tuple(x)


def as_list(x: Any) -> list[Any]:
    """`as_tuple`, as a list."""
    return list(as_tuple(x))


def as_shape(items: Sequence[Tree]) -> Tree:
    """A lone item as itself, any other number of them as a tuple."""
    if not isinstance(items, Sequence):
        raise TypeError(f"expected a sequence of modes, not {describe(items)}")
    return items[0] if len(items) == 1 else tuple(items)


def unwrap(t: Tree) -> Tree:
    """The item of a 1-tuple; anything else as it is."""
    return t[0] if isinstance(t, tuple) and len(t) == 1 else t


@operation
def normalize(x: Any) -> Tree:
    """Nested iterables of integers as nested tuples of Python integers."""
    return tuple(map(normalize, as_tuple(x))) if is_iterable(x) else public(as_scalar(x, "a leaf"))


@operation
def congruent(a: Tree, b: Tree) -> bool:
    """Whether both are nested alike."""
    return weakly_congruent(a, b) and weakly_congruent(b, a)


@operation
def weakly_congruent(a: Tree, b: Tree) -> bool:
    """Whether ``b`` is ``a`` with some leaves nested further."""
    if callable(a) or callable(b):
        raise TypeError("congruence is between trees; pass a layout's shape, not the layout")
    if not isinstance(a, tuple | list):
        return True
    return isinstance(b, tuple | list) and len(a) == len(b) and all(map(weakly_congruent, a, b))


@operation
def compatible(a: Tree, b: Tree) -> bool:
    """Whether the shapes have one size and every coordinate of ``a`` is one of ``b``."""
    if not isinstance(a, tuple | list):
        return bool(product(a) == product(b))
    return isinstance(b, tuple | list) and len(a) == len(b) and all(map(compatible, a, b))


@operation
def tuple_max(a: Tree) -> Any:
    """The largest leaf."""
    scalars = _scalars(a)
    if not scalars:
        raise LayoutError("there are no leaves")
    largest = max(scalars)
    if not all(largest >= scalar for scalar in scalars):
        raise refusal("", f"{largest} is the largest", *scalars)
    return public(largest)


def product_each(shape: Tree) -> tuple[Any, ...]:
    """The size of each top-level mode."""
    return tuple(map(product, shape if isinstance(shape, tuple | list) else (shape,)))


def transform_tuple(t: Tree, f: Callable[[Any], Any]) -> Tree:
    """``f`` of every leaf, nested alike."""
    return refill(t, iter([f(leaf) for leaf in leaves(t)]))


@operation
def zip_transform(a: Tree, b: Tree, f: Callable[[Any, Any], Any]) -> Tree:
    """``f`` of each pair of leaves of two congruent trees."""
    if not congruent(a, b):
        raise LayoutError("the two are not nested alike")
    return refill(a, iter([f(x, y) for x, y in zip(leaves(a), leaves(b), strict=True)]))


def fold(t: Tree, init: Any, f: Callable[[Any, Any], Any]) -> Any:
    """A left fold over the leaves, with ``f(accumulated, leaf)``."""
    for leaf in leaves(t):
        init = f(init, leaf)
    return init


def fold_accumulate(
    t: Tree, init: Any, f: Callable[[Any, Any], Any], update: Callable[[Any, Any], Any]
) -> Tree:
    """A scan: each leaf becomes ``f(leaf, state)``, then the state ``update(leaf, state)``."""
    results = []
    for leaf in leaves(t):
        results.append(f(leaf, init))
        init = update(leaf, init)
    return refill(t, iter(results))


@operation
def elem_scale(a: Tree, b: Tree) -> Tree:
    """Each leaf of ``a`` times the size of the matching part of ``b``."""
    if not isinstance(a, tuple | list):
        return public(as_scalar(a, "a leaf") * math.prod(_scalars(b)))
    if not isinstance(b, tuple | list):
        raise TypeError("elem_scale cannot scale a tuple by a single number")
    return tuple(elem_scale(x, y) for x, y in matched(a, b))


@operation
def inner_product(a: Tree, b: Tree) -> Any:
    """The dot product of two congruent trees."""
    if not congruent(a, b):
        raise LayoutError("the two are not nested alike")
    return public(sum(x * y for x, y in zip(_scalars(a), _scalars(b), strict=True)))


@operation
def prefix_product(a: Tree, init: Tree = 1) -> Tree:
    """For each leaf, ``init`` times the leaves before it. A tuple ``init`` works by mode."""
    return _running_product(a, init, 1)


@operation
def suffix_product(a: Tree, init: Tree = 1) -> Tree:
    """For each leaf, ``init`` times the leaves after it. A tuple ``init`` works by mode."""
    return _running_product(a, init, -1)


def compute_col_major_strides(shape: Tree) -> Tree:
    """Compact strides, first mode fastest. As in CuTe, a mode of extent 1 gets stride 0."""
    strides, step = [], 1
    for extent in extents(shape):
        strides.append(0 if extent == 1 else public(step))
        step = step * extent
    return refill(shape, iter(strides))


def compute_row_major_strides(shape: Tree) -> Tree:
    """Compact strides, last mode fastest."""
    extents(shape)
    return suffix_product(shape)


def matched(a: Sequence[Any], b: Tree) -> Iterator[tuple[Any, Any]]:
    """The items of ``a`` with the modes of ``b``, which must be as many."""
    if not isinstance(b, tuple | list) or len(a) != len(b):
        raise LayoutError(f"{describe(a)} does not match the modes of {describe(b)}")
    return zip(a, b, strict=True)


def _scalars(tree: Tree) -> list[Any]:
    return [as_scalar(leaf, "a leaf") for leaf in leaves(tree)]


def _running_product(tree: Tree, init: Tree, direction: int) -> Tree:
    if isinstance(init, tuple):
        return tuple(_running_product(t, i, direction) for i, t in matched(init, tree))
    results, step = [], as_scalar(init, "the initial value")
    for leaf in _scalars(tree)[::direction]:
        results.append(public(step))
        step = step * leaf
    return refill(tree, iter(results[::direction]))
