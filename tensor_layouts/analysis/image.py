"""Which offsets a layout reaches, and whether it reaches any twice."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensor_layouts.algebra.linear import columns
from tensor_layouts.algebra.queries import as_layout_expr, integer_modes, size
from tensor_layouts.core import bitmatrix
from tensor_layouts.core.composed import ComposedLayout
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.modes import Mode
from tensor_layouts.core.strides import XOR
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.core.tables import mode_table, table
from tensor_layouts.errors import operation

__all__ = ["is_injective"]


@operation
def is_injective(layout: Any) -> bool:
    """Whether no two coordinates share a value."""
    layout = as_layout_expr(layout)
    while isinstance(layout, ComposedLayout) and isinstance(layout.outer, Swizzle):
        layout = layout.inner
    if not layout:
        return True
    if isinstance(layout, Layout) and not layout._kind & XOR:
        return _modes_are_injective(integer_modes(layout))
    images = columns(layout)
    if images is not None:
        return bitmatrix.rank(images) == len(images)
    return bool(len(np.unique(table(layout))) == size(layout))


def _modes_are_injective(modes: list[Mode]) -> bool:
    moving = sorted((abs(stride), extent) for extent, stride in modes if extent > 1)
    reach = sum(stride * (extent - 1) for stride, extent in moving)
    while moving:
        stride, extent = moving[-1]
        if stride == 0:
            return False
        if stride <= reach - stride * (extent - 1):
            break
        reach -= stride * (extent - 1)
        moving.pop()
    for position, (a, m) in enumerate(moving):
        for b, n in moving[:position]:
            if b == 0 or (b // math.gcd(a, b) < m and a // math.gcd(a, b) < n):
                return False
    if len(moving) <= 2:
        return True
    values = mode_table([(extent, stride) for stride, extent in moving])
    return len(np.unique(values)) == len(values)
