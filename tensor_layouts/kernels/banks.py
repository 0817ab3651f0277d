"""Choosing the shared layout and the lane order of a staged schedule, to avoid bank conflicts."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensor_layouts.algebra import linear
from tensor_layouts.analysis.banks import count_wavefronts
from tensor_layouts.analysis.solver import conflict_free_columns
from tensor_layouts.core.composed import ComposedLayout
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import is_power_of_two, log2
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.indexing import evaluate
from tensor_layouts.kernels.lower import lower
from tensor_layouts.kernels.problem import Problem
from tensor_layouts.kernels.schedule import BANK_ROW_BYTES, Schedule
from tensor_layouts.kernels.simulate import Integers, execute, threads_of

__all__ = ["Wavefronts", "measure", "without_conflicts"]

MAX_SHARED_BYTES = 48 * 1024
_SAMPLED_WARPS = 4


class Wavefronts(NamedTuple):
    actual: int
    ideal: int


class _Instructions(NamedTuple):
    """Warp-wide accesses of one kind: an element offset for each lane, or -1."""

    offsets: Integers
    width: int
    load: bool


def _sample_sizes(problem: Problem) -> dict[str, int]:
    """The nominal sizes, or smaller ones if NumPy's integers would not hold the offsets."""
    sizes = problem.nominal_sizes
    reaches = [extent * stride for extent, *strides in problem.axes for stride in strides]
    while max(sizes.values(), default=1) > 1 and any(
        abs(int(evaluate(reach, sizes))) >> 56 for reach in reaches
    ):
        sizes = {name: size // 2 for name, size in sizes.items()}
    return sizes


def _trace(
    body: Sequence[ir.Statement], threads: int, problem: Problem, most_passes: int | None = None
) -> list[_Instructions]:
    """The shared-memory accesses of the first block."""
    sizes = _sample_sizes(problem)
    first = threads_of(range(1), threads, {ir.SRC_LEAD: 1, ir.DST_LEAD: 1, **sizes})
    kinds: dict[tuple[int, bool], list[Integers]] = {}
    for statement, active in execute(body, first, most_passes):
        if isinstance(statement, ir.Stage):
            offset = statement.shared
        elif isinstance(statement, ir.Load) and statement.space == "tile":
            offset = statement.offset
        else:
            continue
        lanes = np.full(-(-threads // ir.WARP) * ir.WARP, -1)
        lanes[active.variables[ir.THREAD]] = evaluate(offset, active.variables)
        kind = statement.count, isinstance(statement, ir.Load)
        kinds.setdefault(kind, []).append(lanes.reshape(-1, ir.WARP))
    return [_Instructions(np.concatenate(warps), *kind) for kind, warps in kinds.items()]


def _count(
    trace: list[_Instructions], itemsize: int, swizzle: Swizzle | Layout | None
) -> Wavefronts:
    actual = ideal = 0
    for offsets, count, load in trace:
        if swizzle is not None:
            offsets = np.where(offsets < 0, -1, swizzle(np.maximum(offsets, 0)))
        more, fewest = count_wavefronts(offsets * itemsize, count * itemsize, load=load)
        actual, ideal = actual + more, ideal + fewest
    return Wavefronts(actual, ideal)


@functools.lru_cache(maxsize=16)
def measure(schedule: Schedule) -> Wavefronts:
    """The shared-memory wavefronts of a schedule's first block."""
    if not schedule.staged:
        return Wavefronts(0, 0)
    trace = _trace(lower((schedule,)), schedule.threads, schedule.problem)
    return _count(trace, schedule.problem.src.itemsize, None)


def _derived(schedule: Schedule, trace: list[_Instructions]) -> Iterator[Swizzle | Layout]:
    """The swizzle that F2 linear algebra gives, if lanes move along bits of the address."""
    size, itemsize = schedule.shared_elements, schedule.problem.src.itemsize
    if not is_power_of_two(size):
        return
    lane_sets = []
    for offsets, count, _ in trace:
        phase = offsets[0, : min(ir.WARP, BANK_ROW_BYTES // (count * itemsize))]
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


def _arrangements(schedule: Schedule) -> Iterator[Schedule]:
    """Lane orders and paddings, those with the longest global accesses and least memory first."""
    store_bytes = schedule.width * schedule.problem.dst.itemsize
    groups = (n for n in (16, 8, 4) if n < schedule.vectors_per_row and n * store_bytes >= 64)
    orders = [None, *groups]
    items = len(schedule.reader)
    for padding in (0, 1):
        for lanes in orders:
            arranged = replace(schedule, lanes=lanes, padding=padding)
            fits = arranged.shared_elements * schedule.problem.src.itemsize <= MAX_SHARED_BYTES
            if fits and len(arranged.reader) <= 1.2 * items:
                yield arranged


def without_conflicts(schedule: Schedule) -> Schedule:
    """The first arrangement with no conflicts, or else the one with the fewest wavefronts."""
    if not schedule.staged:
        return schedule
    itemsize = schedule.problem.src.itemsize
    best: tuple[float, Schedule] | None = None
    for arranged in _arrangements(schedule):
        warps = min(arranged.threads, _SAMPLED_WARPS * ir.WARP)
        trace = _trace(lower((arranged,), edges=False), warps, schedule.problem, 1)
        for swizzle in (None, *_derived(arranged, trace), *_searched(arranged)):
            actual, ideal = _count(trace, itemsize, swizzle)
            if actual == ideal:
                return replace(arranged, swizzle=swizzle)
            # A swizzle costs two instructions an access, so it has to earn its place.
            score = actual / ideal * (1 if swizzle is None else 1.15)
            if best is None or score < 0.95 * best[0]:
                best = score, replace(arranged, swizzle=swizzle)
    return schedule if best is None else best[1]
