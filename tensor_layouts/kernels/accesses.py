"""Where the threads of a staged schedule go in shared memory, and the wavefronts that takes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensor_layouts.analysis.banks import bank_use, count_wavefronts
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.indexing import evaluate
from tensor_layouts.kernels.lower import lower
from tensor_layouts.kernels.problem import Problem
from tensor_layouts.kernels.schedule import Schedule
from tensor_layouts.kernels.simulate import Integers, execute, threads_of

__all__ = [
    "Accesses",
    "AnySwizzle",
    "Order",
    "Sample",
    "Table",
    "Wavefronts",
    "measure",
    "sampled_wavefronts",
]

_IDLE = -1
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2

Table: TypeAlias = NDArray[np.float64]
AnySwizzle: TypeAlias = Swizzle | Layout | None
Order: TypeAlias = tuple[int | None, tuple[int, int] | None]
"""A schedule's ``lanes`` and ``across``."""


class Wavefronts(NamedTuple):
    actual: int
    ideal: int


class _Instructions(NamedTuple):
    """Accesses of one kind: for each instruction, an element offset for each thread."""

    offsets: Integers
    width: int
    load: bool


class Sample(NamedTuple):
    """Warp-wide accesses of one kind, by lane order, warp and lane."""

    offsets: Integers
    width: int
    load: bool
    weights: Table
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


class Accesses:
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

    def _readers(self, order: Order, warps: int) -> tuple[Integers, int]:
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

    def sample(self, orders: Sequence[Order], warps: int) -> list[Sample]:
        readers = [self._readers(order, warps) for order in orders]
        writers = [_some_warps(self.schedule.loads, warps)]
        samples = []
        for offsets, width, load in self._trace:
            items, totals = map(np.array, zip(*(readers if load else writers), strict=True))
            instructions = (np.arange(warps) * _GOLDEN_RATIO**0.5 % 1 * len(offsets)).astype(int)
            weights = totals * len(offsets) / warps
            samples.append(Sample(offsets[instructions[:, None], items], width, load, weights))
        return samples


def sampled_wavefronts(
    samples: list[Sample], swizzles: Sequence[AnySwizzle], itemsize: int
) -> Table:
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
