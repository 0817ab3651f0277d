"""The cost model: the time that a schedule takes, as a multiple of a memcpy's."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from tensor_layouts.kernels.indexing import divisor, evaluate
from tensor_layouts.kernels.ir import SECTOR_BYTES
from tensor_layouts.kernels.schedule import Schedule

__all__ = ["Cost", "estimate", "read_width"]


class Cost(NamedTuple):
    """What a schedule loses against a memcpy, by cause."""

    reads: float
    writes: float
    latency: float
    instructions: float

    @property
    def total(self) -> float:
        return 1 + sum(self)


def read_width(schedule: Schedule) -> int:
    """Roughly how many elements one load of the gather moves."""
    problem, axes = schedule.problem, schedule.problem.axes
    # A thread's elements, as (axis, extent): along the destination run, then down the rows.
    held, rest = {}, schedule.width if schedule.dst_run.grain % schedule.width == 0 else 1
    for k in schedule.dst_run.axes:
        held[k] = math.gcd(rest, schedule.tile[k])
        rest //= held[k]
        if held[k] != schedule.tile[k]:
            break
    if schedule.row_axis is not None:
        held[schedule.row_axis] = schedule.rows
    adjacent = 1
    for k in problem.src_order:
        if axes[k].src in (adjacent, -adjacent):
            adjacent *= held.get(k, 1)
    if not problem.src.aligned:
        return 1
    steps = [divisor(a.src) * held.get(k, 1) for k, a in enumerate(axes) if held.get(k) != a.extent]
    inner = [divisor(axes[k].src) for k in held if held[k] > 1 and divisor(axes[k].src) >= adjacent]
    return math.gcd(adjacent, problem.src.widest, divisor(problem.src.origin), *steps, *inner)


def estimate(schedule: Schedule, sizes: Mapping[str, int] | None = None) -> Cost:
    problem = schedule.problem
    sizes = sizes or problem.nominal_sizes
    src_size, dst_size = problem.src.itemsize, problem.dst.itemsize
    elements = math.prod(evaluate(axis.extent, sizes) for axis in problem.axes)
    per_block = elements / math.prod(evaluate(tiles, sizes) for tiles in schedule.grid)
    fullness = per_block / math.prod(schedule.tile)
    src_run, dst_run = schedule.src_run, schedule.dst_run
    src_bytes, dst_bytes = src_run.length * src_size, dst_run.length * dst_size
    halo = math.prod(schedule.box) / math.prod(schedule.tile)
    reads = (8 + 0.3 * max(SECTOR_BYTES - src_run.grain * src_size, 0)) / src_bytes + 0.15 * (
        halo - 1
    )
    split = dst_run.grain * dst_size < SECTOR_BYTES and not schedule.sector_aligned
    writes = (5 + 25 * split) / dst_bytes
    block_bytes = per_block * src_size
    latency = 0.02 * math.log2(block_bytes / 10000) ** 2 / 4 + 0.1 * (1 - fullness)
    loads = 1 / read_width(schedule)
    if not schedule.staged:
        loads *= 8
        reads += 0.3 * (read_width(schedule) * src_size < 16) + (0 not in src_run.axes) * (
            schedule.rows == 1
        )
    work = (
        4 * loads + 20 / schedule.width / schedule.rows
    ) / fullness + 6 * schedule.staged / problem.chunk
    return Cost(reads, writes, latency, 0.01 * work / (src_size + dst_size))
