"""Products of blocks that cannot fill space: those that leave holes, or run backwards.

Such a block has no one right place for its copies. CuTe applies its formulas regardless, and
its answer stands wherever the copies turn out to be apart and in the tiler's order.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensor_layouts.core import modes as flat
from tensor_layouts.core.layout import Layout, regroup
from tensor_layouts.core.modes import Mode

__all__ = ["starts_as_cute"]

_LARGEST_CHECK = 1 << 16


def starts_as_cute(block: Layout, tiler: Layout) -> Layout | None:
    """Where CuTe starts each copy, if that is lawful and few enough elements show it."""
    low, high = flat.value_range(tiler._modes)
    if low < 0 or flat.size(block._modes) * flat.size(tiler._modes) > _LARGEST_CHECK:
        return None
    slots = _complement(block._modes, flat.size(block._modes) * (high + 1))
    if any(extent == 0 for extent, _ in slots[:-1]):
        return None
    groups = [_compose(slots, extent, step) for extent, step in tiler._modes]
    if not all(groups):
        return None
    starts = regroup(tiler.shape, groups)
    return starts if _is_lawful(block, tiler, starts) else None


def _quotient(dividend: int, divisor: int) -> int:
    """Division as C++ does it, toward zero."""
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def _ceil_div(dividend: int, divisor: int) -> int:
    return _quotient(dividend + divisor - 1, divisor)


def _complement(modes: Sequence[Mode], bound: int) -> list[Mode]:
    slots, period = [], 1
    for extent, stride in sorted(flat.coalesce([m for m in modes if m[1]]), key=lambda m: m[1]):
        slots.append((_quotient(stride, period), period))
        period = extent * stride
    repeats = _ceil_div(bound, period)
    # Only its stride matters, so a last mode of no elements can count as any other.
    return flat.coalesce([*slots, (repeats or 2, period)]) or [(1, 0)]


def _compose(slots: Sequence[Mode], extent: int, step: int) -> list[Mode]:
    """One mode of a composition, rounded up where a step does not divide. Empty if it fails."""
    if step == 0:
        return [(extent, 0)]
    pieces = []
    for radix, stride in slots[:-1]:
        if step % radix and step > radix:
            return []
        count = min(_ceil_div(radix, abs(step)), extent) if step else 0
        if count != 1 and extent != 1:
            if count < 1 or extent % count:
                return []
            pieces.append((count, step * stride))
            extent //= count
        step = _ceil_div(abs(step), radix) * ((step > 0) - (step < 0))
    return pieces if pieces and extent == 1 else [*pieces, (extent, step * slots[-1][1])]


def _is_lawful(block: Layout, tiler: Layout, starts: Layout) -> bool:
    import numpy as np

    from tensor_layouts.core.tables import table

    places, order = np.unique(table(starts), return_inverse=True)
    if not np.array_equal(order, np.unique(table(tiler), return_inverse=True)[1]):
        return False
    cells = np.add.outer(places, np.unique(table(block)))
    return len(np.unique(cells)) == cells.size
