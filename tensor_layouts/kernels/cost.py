"""The cost model: the time that a schedule takes, as a multiple of a memcpy's.

Each term measures one cause of lost time, and `WEIGHTS` says how much it costs. The weights
are fitted to H100 timings by ``benchmarks/cost_model.py``.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.kernels.indexing import Value, evaluate
from tensor_layouts.kernels.problem import Problem, nominal
from tensor_layouts.kernels.schedule import Schedule
from tensor_layouts.kernels.traffic import Memory, Numbers, traffic_terms
from tensor_layouts.kernels.work import work_terms

__all__ = ["WEIGHTS", "Cost", "estimate", "numbers_of", "terms"]

WEIGHTS = {
    "reads.overfetch": 0.2200,
    "reads.gaps": 1.2270,
    "reads.short_runs": 0.0355,
    "reads.short_runs_in_tile": 0.0060,
    "reads.split_sectors": 0.0251,
    "reads.split_lines": 0.0102,
    "reads.split_lines_at_once": 0.0182,
    "reads.split_line_pairs": 0.0053,
    "reads.wasted_prefetch": 0.0637,
    "reads.halo": 0.0600,
    "reads.repeated": 0.0285,
    "reads.pages": 0.0143,
    "reads.direct_in_turn": 0.0067,
    "reads.direct_narrow": 0.0100,
    "reads.direct_scattered": 0.0036,
    "writes.split_sectors": 1.4262,
    "writes.row_ends": 0.8423,
    "writes.short_runs": 0.1638,
    "writes.short_runs_at_once": 0.0125,
    "writes.short_runs_in_tile": 0.0076,
    "writes.pages": 0.0397,
    "writes.pages_in_tile": 0.0157,
    "writes.narrow": 0.0033,
    "occupancy.too_little": 0.0106,
    "occupancy.too_much": 0.0076,
    "occupancy.too_much_direct": 0.0069,
    "occupancy.small_blocks": 0.0081,
    "occupancy.ragged_tiles": 0.0057,
    "occupancy.few_and_little": 0.2628,
    "occupancy.busy_and_little": 0.0260,
    "occupancy.l1_and_little": 0.0174,
    "occupancy.l1_and_few_warps": 0.0705,
    "instructions.too_many": 0.1394,
    "instructions.l1_busy": 0.1258,
    "instructions.l1_full": 0.2299,
}
BASE = 0.9657
_CAUSES = {name: name.partition(".")[0] for name in WEIGHTS}


class Cost(NamedTuple):
    """The time that a schedule loses, by cause, in units of a memcpy's."""

    reads: float
    writes: float
    occupancy: float
    instructions: float

    @property
    def total(self) -> float:
        return BASE + sum(self)


def _number(value: Value, sizes: Mapping[str, int] | None) -> int:
    return int(evaluate(value, sizes)) if sizes else nominal(value)


def _numbers(problem: Problem, sizes: Mapping[str, int] | None) -> Numbers:
    extents, src, dst = zip(
        *([_number(x, sizes) for x in axis] for axis in problem.axes), strict=True
    )
    return Numbers(
        extents,
        Memory(extents, src, problem.src.itemsize),
        Memory(extents, dst, problem.dst.itemsize),
    )


@functools.lru_cache(maxsize=16)
def numbers_of(problem: Problem) -> Numbers:
    """At the nominal sizes."""
    return _numbers(problem, None)


def terms(
    schedule: Schedule, sizes: Mapping[str, int] | None = None, wavefronts: int = 0
) -> dict[str, float]:
    """The size of each cause. ``wavefronts`` is a block's count in shared memory, if known."""
    numbers = _numbers(schedule.problem, sizes) if sizes else numbers_of(schedule.problem)
    grid = [ceil_div(n, t) for n, t in zip(numbers.extents, schedule.tile, strict=True)]
    tile = [n / count for n, count in zip(numbers.extents, grid, strict=True)]
    order = [(k, _number(radix, sizes)) for k, radix in schedule.block_order]
    traffic = traffic_terms(schedule, numbers, order, tile)
    return traffic | work_terms(schedule, math.prod(tile), grid, wavefronts)


def estimate(
    schedule: Schedule, sizes: Mapping[str, int] | None = None, wavefronts: int = 0
) -> Cost:
    lost = dict.fromkeys(Cost._fields, 0.0)
    for name, size in terms(schedule, sizes, wavefronts).items():
        lost[_CAUSES[name]] += WEIGHTS[name] * size
    return Cost(**lost)
