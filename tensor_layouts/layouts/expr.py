"""Composed layouts and conversions, at the import path of Meta's tensor-layouts."""

from tensor_layouts import (
    ComposedLayout,
    LayoutExpr,
    as_affine_layout,
    as_layout,
    as_layout_expr,
    is_affine,
    is_empty,
    is_layout,
    is_pure_shape,
    split_outer_swizzle,
)

__all__ = [
    "ComposedLayout",
    "LayoutExpr",
    "as_affine_layout",
    "as_layout",
    "as_layout_expr",
    "is_affine",
    "is_empty",
    "is_layout",
    "is_pure_shape",
    "split_outer_swizzle",
]
