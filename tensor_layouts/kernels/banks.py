"""Choosing the shared layout and the lane order of a staged schedule, to avoid bank conflicts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensor_layouts.algebra import linear
from tensor_layouts.analysis.solver import conflict_free_columns
from tensor_layouts.core.composed import ComposedLayout
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import is_power_of_two, log2
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.accesses import (
    Accesses,
    AnySwizzle,
    Order,
    Sample,
    Table,
    Wavefronts,
    sampled_wavefronts,
)
from tensor_layouts.kernels.schedule import BANK_ROW_BYTES, Schedule

__all__ = ["arrange", "without_conflicts"]

MAX_SHARED_BYTES = 48 * 1024
_GLIMPSED_WARPS, _SAMPLED_WARPS = 4, 20
_ROW_AXES_TRIED = 2
_MOST_IDLE = 1.2
"""A lane order may have this many work items for each that stores."""
_SWIZZLE_PRICE = 0.7
"""What the instructions that swizzle one access are worth, in wavefronts."""
_PIECE_PRICE = 0.5
"""The same for each separate piece of a warp's global store."""


class _Priced(NamedTuple):
    price: float
    schedule: Schedule
    wavefronts: Wavefronts


def _derived(schedule: Schedule, samples: list[Sample], order: int) -> Iterator[AnySwizzle]:
    """The swizzle that F2 linear algebra gives, if lanes move along bits of the address."""
    size, itemsize = schedule.shared_elements, schedule.problem.src.itemsize
    if schedule.has_edges or not is_power_of_two(size):
        return
    lane_sets = []
    for offsets, count, load, _ in samples:
        phase = offsets[order * load, 0, : min(ir.WARP, BANK_ROW_BYTES // (count * itemsize))]
        lane_sets.append(
            [int(offset ^ phase[0]) for offset in phase[1 << np.arange(log2(len(phase)))]]
        )
        if phase.min() < 0:
            return
    chunk = [1 << bit for bit in range(log2(schedule.problem.chunk))]
    columns = conflict_free_columns(log2(size), chunk, lane_sets, itemsize)
    if columns is not None:
        found = linear.from_columns(columns, size)
        simple = isinstance(found, ComposedLayout) and found.inner == Layout(size)
        yield (
            found.outer
            if isinstance(found, ComposedLayout) and simple
            else linear.strided(columns, size)
        )


def _searched(schedule: Schedule) -> Iterator[Swizzle]:
    """Swizzles that permute the chunks of each bank row, for when lanes carry across bits."""
    base = log2(schedule.problem.chunk)
    bits = log2(BANK_ROW_BYTES // schedule.problem.src.itemsize) - base
    for shift in range(bits, schedule.shared_elements.bit_length() - base - 1):
        yield Swizzle(bits, base, shift)


def _orders(schedule: Schedule) -> Iterator[Order]:
    """Ways to deal rows and vectors to lanes, those with the longest global stores first."""
    itemsize, run = schedule.problem.dst.itemsize, schedule.dst_run
    sector = ir.SECTOR_BYTES // itemsize
    # Groups of lanes must not share a sector, for its halves would be written one at a time.
    splits = schedule.store_grain == sector or run.grain % sector == 0
    store_bytes = schedule.width * itemsize * splits
    groups = [n for n in (16, 8, 4) if n < schedule.vectors_per_row and n * store_bytes >= 64]
    rows = [k for k in schedule.problem.src_order if k not in run.axes and schedule.tile[k] > 1]
    acrosses = [
        (k, step)
        for k in rows[:_ROW_AXES_TRIED]
        for step in (1, 2, 4, 8)
        if run.axes and 2 * step <= schedule.tile[k] and (k, step) != (schedule.row_axis, 1)
    ]
    for across, lanes in itertools.product([None, *acrosses], [None, *groups]):
        items = math.prod(mode[0] for mode in schedule.reader_modes(lanes, across))
        if items <= _MOST_IDLE * schedule.stores:
            yield lanes, across


def _cheapest(schedule: Schedule) -> _Priced:
    """The best lane order and swizzle. A glimpse of them all picks those worth a closer look."""
    accesses, itemsize = Accesses(schedule), schedule.problem.src.itemsize

    def priced(samples: list[Sample]) -> tuple[Table, Table, Table]:
        actual, ideal, instructions = sampled_wavefronts(samples, swizzles, itemsize)
        swizzled = np.array([[swizzle is not None] for swizzle in swizzles])
        pieces = schedule.stores / np.array([lanes or ir.WARP for lanes, _ in orders])
        prices = actual + _SWIZZLE_PRICE * swizzled * instructions + _PIECE_PRICE * pieces
        return prices, actual, ideal

    orders = list(_orders(schedule))
    glimpse = accesses.sample(orders, _GLIMPSED_WARPS)
    simple = (n for n, (_, across) in enumerate(orders) if across is None)
    derived = (swizzle for n in simple for swizzle in _derived(schedule, glimpse, n))
    swizzles = [*dict.fromkeys([None, *derived, *_searched(schedule)])]
    prices = priced(glimpse)[0]
    orders = [orders[n] for n in sorted({0, *prices.min(axis=0).argsort(kind="stable")[:3]})]
    swizzles = [swizzles[k] for k in sorted({0, *prices.min(axis=1).argsort(kind="stable")[:3]})]
    prices, actual, ideal = priced(accesses.sample(orders, _SAMPLED_WARPS))
    best = k, n = np.unravel_index(prices.argmin(), prices.shape)
    arranged = replace(schedule, lanes=orders[n][0], across=orders[n][1], swizzle=swizzles[k])
    return _Priced(prices[best], arranged, Wavefronts(round(actual[best]), round(ideal[best])))


def arrange(schedule: Schedule) -> tuple[Schedule, int]:
    """With the lane order, padding and swizzle that cost least; and about its wavefronts."""
    if not (schedule.staged and schedule.stores):
        return schedule, 0
    best, padded = _cheapest(schedule), replace(schedule, padding=1)
    fits = padded.shared_elements * schedule.problem.src.itemsize <= MAX_SHARED_BYTES
    # With wider vectors, lanes lie 8 rows apart or more, and 8 paddings make a whole bank row.
    if fits and schedule.width < 8 and best.wavefronts.actual > 1.2 * best.wavefronts.ideal:
        best = min(best, _cheapest(padded), key=lambda priced: priced.price)
    return best.schedule, best.wavefronts.actual


def without_conflicts(schedule: Schedule) -> Schedule:
    return arrange(schedule)[0]
