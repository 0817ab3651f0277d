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
    "reads.overfetch": 1.0129,
    "reads.gaps": 1.2270,
    "reads.short_runs": 0.0223,
    "reads.short_runs_in_tile": 0.0113,
    "reads.split_sectors": 0.0076,
    "reads.split_lines": 0.0145,
    "reads.split_lines_at_once": 0.0257,
    "reads.split_line_pairs": 0.0072,
    "reads.wasted_prefetch": 0.0922,
    "reads.halo": 4.1032,
    "reads.repeated": 0.0314,
    "reads.pages": 0.0198,
    "reads.direct_in_turn": 0.0067,
    "reads.direct_narrow": 0.0035,
    "reads.direct_lookups": 0.1000,
    "reads.direct_scattered": 0.0147,
    "writes.split_sectors": 0.8574,
    "writes.many_split": 4.0071,
    "writes.scattered_split": 0.5998,
    "writes.short_runs": 0.0993,
    "writes.short_runs_in_tile": 0.0080,
    "writes.pages": 0.0390,
    "writes.pages_in_tile": 0.0203,
    "writes.narrow": 0.0068,
    "occupancy.too_little": 0.0000,
    "occupancy.too_much": 0.0093,
    "occupancy.too_much_direct": 0.0041,
    "occupancy.small_blocks": 0.0102,
    "occupancy.ragged_tiles": 0.0034,
    "occupancy.few_and_little": 0.1626,
    "occupancy.busy_and_little": 0.0129,
    "occupancy.l1_and_few_warps": 0.0342,
    "occupancy.busy_and_few_blocks": 0.0930,
    "instructions.too_many": 0.1253,
    "instructions.l1_busy": 0.1072,
    "instructions.l1_full": 0.0761,
}
BASE = 0.9701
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
