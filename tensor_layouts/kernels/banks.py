"""Choosing the shared layout and the lane order of a staged schedule, to avoid bank conflicts."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensor_layouts.algebra import linear
from tensor_layouts.analysis.banks import bank_use, count_wavefronts
from tensor_layouts.analysis.solver import conflict_free_columns
from tensor_layouts.core.composed import ComposedLayout
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import ceil_div, is_power_of_two, log2
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.indexing import evaluate
from tensor_layouts.kernels.lower import lower
from tensor_layouts.kernels.problem import Problem
from tensor_layouts.kernels.schedule import BANK_ROW_BYTES, Schedule
from tensor_layouts.kernels.simulate import Integers, execute, threads_of

__all__ = ["Wavefronts", "arrange", "measure", "without_conflicts"]

MAX_SHARED_BYTES = 48 * 1024
_IDLE = -1
_GLIMPSED_WARPS, _SAMPLED_WARPS = 4, 20
_ROW_AXES_TRIED = 2
_MOST_IDLE = 1.2
"""A lane order may have this many work items for each that stores."""
_SWIZZLE_PRICE = 0.7
"""What the instructions that swizzle one access are worth, in wavefronts."""
_PIECE_PRICE = 0.5
"""The same for each separate piece of a warp's global store."""
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2

_Table: TypeAlias = NDArray[np.float64]
_Swizzle: TypeAlias = Swizzle | Layout | None
_Order: TypeAlias = tuple[int | None, tuple[int, int] | None]
"""A schedule's ``lanes`` and ``across``."""


class Wavefronts(NamedTuple):
    actual: int
    ideal: int


class _Priced(NamedTuple):
    price: float
    schedule: Schedule
    wavefronts: Wavefronts


class _Instructions(NamedTuple):
    """Accesses of one kind: for each instruction, an element offset for each thread."""

    offsets: Integers
    width: int
    load: bool


class _Sample(NamedTuple):
    """Warp-wide accesses of one kind, by lane order, warp and lane."""

    offsets: Integers
    width: int
    load: bool
    weights: _Table
    """For each order, how many of a block's accesses one of these stands for."""


def _sample_sizes(problem: Problem) -> dict[str, int]:
    """The nominal sizes, or smaller ones if NumPy's integers would not hold the offsets."""
    sizes = problem.nominal_sizes
    reaches = [extent * stride for extent, *strides in problem.axes for stride in strides]
    while max(sizes.values(), default=1) > 1 and any(
        abs(int(evaluate(reach, sizes))) >> 56 for reach in reaches
    ):
        sizes = {name: size // 2 for name, size in sizes.items()}
    return sizes


def _trace(body: Sequence[ir.Statement], threads: int, problem: Problem) -> list[_Instructions]:
    """The shared-memory accesses of the first block."""
    sizes = _sample_sizes(problem)
    first = threads_of(range(1), threads, {ir.SRC_LEAD: 1, ir.DST_LEAD: 1, **sizes})
    kinds: dict[tuple[int, bool], list[Integers]] = {}
    for statement, active in execute(body, first):
        if isinstance(statement, ir.Stage):
            offset = statement.shared
        elif isinstance(statement, ir.Load) and statement.space == "tile":
            offset = statement.offset
        else:
            continue
        offsets = np.full(ceil_div(threads, ir.WARP) * ir.WARP, _IDLE)
        offsets[active.variables[ir.THREAD]] = evaluate(offset, active.variables)
        kinds.setdefault((statement.count, isinstance(statement, ir.Load)), []).append(offsets)
    return [_Instructions(np.stack(offsets), *kind) for kind, offsets in kinds.items()]


@functools.lru_cache(maxsize=16)
def measure(schedule: Schedule) -> Wavefronts:
    """The shared-memory wavefronts of a schedule's first block."""
    actual = ideal = 0
    if schedule.staged:
        size = schedule.problem.src.itemsize
        for offsets, count, load in _trace(lower((schedule,)), schedule.threads, schedule.problem):
            warps = offsets.reshape(-1, ir.WARP)
            more, fewest = count_wavefronts(warps * size, count * size, load=load)
            actual, ideal = actual + more, ideal + fewest
    return Wavefronts(actual, ideal)


def _some_warps(items: int, count: int) -> tuple[Integers, int]:
    """The items of ``count`` warps, spread in step with no power of two; and the warps in all."""
    total = ceil_div(items, ir.WARP)
    warps = (np.arange(count) * _GOLDEN_RATIO % 1 * total).astype(np.int64)
    return warps[:, None] * ir.WARP + np.arange(ir.WARP), total


class _Accesses:
    """Where each work item goes in plain shared memory. Lane orders only deal the items out."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        # With a thread for each item and one to spare, the last offset is always idle.
        threads = max(schedule.loads, schedule.stores) + 1
        body = lower((replace(schedule, threads=threads),), edges=False)
        self._trace = _trace(body, threads, schedule.problem)
        self._limits = np.array([*schedule.tile, schedule.vectors_per_row, 1])[:, None, None]
        self._item_steps, items = np.zeros(len(self._limits)), 1
        for extent, k, step in schedule.reader_modes(None, None):
            self._item_steps[k] += items / step * (extent > 1)
            items *= extent

    def _readers(self, order: _Order, warps: int) -> tuple[Integers, int]:
        """The items of some warps in this order, and how many warps there are."""
        modes = self.schedule.reader_modes(*order)
        items, total = _some_warps(math.prod(extent for extent, *_ in modes), warps)
        coordinates = np.zeros((len(self._limits), *items.shape), np.int64)
        for extent, k, step in modes:
            if extent > 1:
                items, digit = np.divmod(items, extent)
                coordinates[k] += digit * step
        coordinates[-1] = items
        numbers = np.rint(coordinates.T @ self._item_steps).T.astype(np.int64)
        return np.where((coordinates < self._limits).all(axis=0), numbers, -1), total

    def sample(self, orders: Sequence[_Order], warps: int) -> list[_Sample]:
        readers = [self._readers(order, warps) for order in orders]
        writers = [_some_warps(self.schedule.loads, warps)]
        samples = []
        for offsets, width, load in self._trace:
            items, totals = map(np.array, zip(*(readers if load else writers), strict=True))
            instructions = (np.arange(warps) * _GOLDEN_RATIO**0.5 % 1 * len(offsets)).astype(int)
            weights = totals * len(offsets) / warps
            samples.append(_Sample(offsets[instructions[:, None], items], width, load, weights))
        return samples


def _count(samples: list[_Sample], swizzles: Sequence[_Swizzle], itemsize: int) -> _Table:
    """A block's wavefronts, their ideal and its instructions, by swizzle and by lane order."""
    totals = np.zeros((3, 1, 1))
    for plain, width, load, weights in samples:
        active = np.maximum(plain, 0)
        moved = np.stack([active if swizzle is None else swizzle(active) for swizzle in swizzles])
        addresses = np.where(plain < 0, _IDLE, moved * itemsize)
        use = bank_use(addresses.reshape(-1, ir.WARP), width * itemsize, load=load)
        counts = np.stack([use.wavefronts, use.ideal, use.ideal > 0])
        totals = totals + counts.reshape(3, *moved.shape[:3]).sum(axis=-1) * weights
    return totals


def _derived(schedule: Schedule, samples: list[_Sample], order: int) -> Iterator[_Swizzle]:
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


def _orders(schedule: Schedule) -> Iterator[_Order]:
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
    accesses, itemsize = _Accesses(schedule), schedule.problem.src.itemsize

    def priced(samples: list[_Sample]) -> tuple[_Table, _Table, _Table]:
        actual, ideal, instructions = _count(samples, swizzles, itemsize)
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
    # Lanes that lie 8 rows apart stay 128 bytes' multiple apart, whatever a row is padded by.
    if fits and schedule.width < 8 and best.wavefronts.actual > 1.2 * best.wavefronts.ideal:
        best = min(best, _cheapest(padded), key=lambda priced: priced.price)
    return best.schedule, best.wavefronts.actual


def without_conflicts(schedule: Schedule) -> Schedule:
    return arrange(schedule)[0]
