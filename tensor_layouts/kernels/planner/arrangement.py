"""Choosing the shared layout and the lane order of a staged schedule, to avoid bank conflicts."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensor_layouts.algebra import linear
from tensor_layouts.analysis.solver import conflict_free_columns
from tensor_layouts.core.composed import ComposedLayout
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import ceil_div, is_power_of_two, log2
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.hardware.targets import LINE_BYTES, SECTOR_BYTES, STATIC_SHARED_BYTES, WARP
from tensor_layouts.kernels.planner.samples import Floats, ItemAccesses, Sample, sampled_wavefronts
from tensor_layouts.kernels.planner.schedule import AnySwizzle, LaneOrder, Schedule

__all__ = ["arrange", "fits_shared"]

_GLIMPSED_WARPS, _SAMPLED_WARPS = 4, 20
_ROW_AXES_TRIED, _MOST_STRETCHES = 2, 12
_MOST_IDLE = 1.2
"""A lane order may have this many items for each that stores."""
_SWIZZLE_PRICE = 0.7
"""What the instructions that swizzle one access are worth, in wavefronts."""
_PIECE_PRICE = 0.5
"""The same for each separate piece of a warp's global store."""


class _Priced(NamedTuple):
    price: float
    schedule: Schedule
    wavefronts: int
    ideal: int


def _derived(schedule: Schedule, samples: list[Sample], order: int) -> Iterator[AnySwizzle]:
    """The swizzle that F2 linear algebra gives, if lanes move along bits of the address."""
    size, itemsize = schedule.shared_rows.size, schedule.problem.src.itemsize
    if schedule.vectors.has_edges or not is_power_of_two(size):
        return
    lane_sets = []
    for offsets, count, load, _ in samples:
        phase = offsets[order * load, 0, : min(WARP, LINE_BYTES // (count * itemsize))]
        lane_sets.append(
            [int(offset ^ phase[0]) for offset in phase[1 << np.arange(log2(len(phase)))]]
        )
        if phase.min() < 0:
            return
    yield _solved(size, schedule.problem.chunk, tuple(map(tuple, lane_sets)), itemsize)


@functools.lru_cache(maxsize=64)
def _solved(size: int, chunk: int, lanes: tuple[tuple[int, ...], ...], itemsize: int) -> AnySwizzle:
    kept = [1 << bit for bit in range(log2(chunk))]
    columns = conflict_free_columns(log2(size), kept, [*map(list, lanes)], itemsize)
    if columns is None:
        return None
    found = linear.from_columns(columns, size)
    if isinstance(found, ComposedLayout) and found.inner == Layout(size):
        return found.outer  # type: ignore[no-any-return]
    return linear.strided(columns, size)


def _searched(schedule: Schedule) -> Iterator[Swizzle]:
    """Swizzles that permute the chunks of each bank row, for where linear algebra finds none."""
    base = log2(schedule.problem.chunk)
    bits = log2(LINE_BYTES // schedule.problem.src.itemsize) - base
    for shift in range(bits, schedule.shared_rows.size.bit_length() - base - 1):
        yield Swizzle(bits, base, shift)


def _orders(schedule: Schedule) -> Iterator[LaneOrder]:
    """Ways to deal rows and vectors to lanes, those with the longest global stores first."""
    itemsize, run = schedule.problem.dst.itemsize, schedule.tiling.dst_run
    sector = SECTOR_BYTES // itemsize
    # Groups of lanes must not share a sector, for its halves would be written one at a time.
    splits = schedule.vectors.store_grain == sector or run.grain % sector == 0
    store_bytes = schedule.width * itemsize * splits
    groups = [
        n for n in (16, 8, 4) if n < schedule.vectors.vectors_per_row and n * store_bytes >= 64
    ]
    rows = [k for k in schedule.problem.src_order if k not in run.axes and schedule.tile[k] > 1]
    spacings = [
        (k, step)
        for k in rows[:_ROW_AXES_TRIED]
        for step in (1, 2, 4, 8)
        if run.axes and 2 * step <= schedule.tile[k] and (k, step) != (schedule.tiling.row_axis, 1)
    ]
    orders = [LaneOrder(n, spacing) for spacing in [None, *spacings] for n in [None, *groups]]
    if schedule.tiling.row_axis is None:
        warps = ceil_div(schedule.stores, WARP)
        counts = {ceil_div(warps, ceil_div(warps, n)) for n in range(2, _MOST_STRETCHES + 1)}
        orders += [LaneOrder(n, None, k) for k in sorted(counts - {1, warps}) for n in groups]
    for order in orders:
        items = math.prod(mode[0] for mode in schedule.vectors.item_modes(order))
        if items <= _MOST_IDLE * schedule.stores:
            yield order


def _cheapest(schedule: Schedule) -> _Priced:
    """The best lane order and swizzle. A glimpse of them all picks those worth a closer look."""
    accesses, itemsize = ItemAccesses(schedule), schedule.problem.src.itemsize

    def priced(samples: list[Sample]) -> tuple[Floats, Floats, Floats]:
        actual, ideal, instructions = sampled_wavefronts(
            samples, swizzles, itemsize, schedule.target.banks
        )
        swizzled = np.array([[swizzle is not None] for swizzle in swizzles])
        pieces = schedule.stores / np.array([order.lanes or WARP for order in orders])
        prices = actual + _SWIZZLE_PRICE * swizzled * instructions + _PIECE_PRICE * pieces
        return prices, actual, ideal

    orders = list(_orders(schedule))
    glimpse = accesses.sample(orders, _GLIMPSED_WARPS)
    simple = (n for n, order in enumerate(orders) if order == LaneOrder(order.lanes))
    derived = (swizzle for n in simple for swizzle in _derived(schedule, glimpse, n))
    swizzles = [*dict.fromkeys([None, *derived, *_searched(schedule)])]
    prices = priced(glimpse)[0]
    orders = [orders[n] for n in sorted({0, *prices.min(axis=0).argsort(kind="stable")[:3]})]
    swizzles = [swizzles[k] for k in sorted({0, *prices.min(axis=1).argsort(kind="stable")[:3]})]
    prices, actual, ideal = priced(accesses.sample(orders, _SAMPLED_WARPS))
    best = k, n = np.unravel_index(prices.argmin(), prices.shape)
    arranged = replace(schedule, order=orders[n], swizzle=swizzles[k])
    return _Priced(prices[best], arranged, round(actual[best]), round(ideal[best]))


def arrange(schedule: Schedule) -> tuple[Schedule, int]:
    """With the lane order, padding and swizzle that cost least; and about its wavefronts."""
    if not (schedule.staged and schedule.stores):
        return schedule, 0
    best, padded = _cheapest(schedule), replace(schedule, padding=1)
    # With wider vectors, lanes lie 8 rows apart or more, and 8 paddings make a whole bank row.
    if fits_shared(padded) and schedule.width < 8 and best.wavefronts > 1.2 * best.ideal:
        best = min(best, _cheapest(padded), key=lambda priced: priced.price)
    return best.schedule, best.wavefronts


def fits_shared(schedule: Schedule) -> bool:
    """A larger tile would leave room for too few blocks."""
    return schedule.shared_bytes <= STATIC_SHARED_BYTES
