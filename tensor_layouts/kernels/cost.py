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
    "reads.overfetch": 1.0140,
    "reads.gaps": 1.2270,
    "reads.short_runs": 0.0222,
    "reads.short_runs_in_tile": 0.0110,
    "reads.split_sectors": 0.0079,
    "reads.split_lines": 0.0145,
    "reads.split_lines_at_once": 0.0258,
    "reads.split_line_pairs": 0.0071,
    "reads.wasted_prefetch": 0.0923,
    "reads.halo": 4.1035,
    "reads.repeated": 0.0312,
    "reads.pages": 0.0199,
    "reads.direct_in_turn": 0.0067,
    "reads.direct_narrow": 0.0044,
    "reads.direct_lookups": 0.0113,
    "reads.direct_scattered": 0.0329,
    "writes.split_sectors": 0.8545,
    "writes.many_split": 4.0095,
    "writes.scattered_split": 0.6024,
    "writes.short_runs": 0.0984,
    "writes.short_runs_in_tile": 0.0079,
    "writes.pages": 0.0390,
    "writes.pages_in_tile": 0.0200,
    "writes.narrow": 0.0068,
    "occupancy.too_little": 0.0008,
    "occupancy.too_much": 0.0091,
    "occupancy.too_much_direct": 0.0042,
    "occupancy.small_blocks": 0.0094,
    "occupancy.ragged_tiles": 0.0033,
    "occupancy.few_and_little": 0.1620,
    "occupancy.busy_and_little": 0.0123,
    "occupancy.l1_and_few_warps": 0.0351,
    "occupancy.busy_and_few_blocks": 0.0883,
    "instructions.too_many": 0.1272,
    "instructions.l1_busy": 0.1082,
    "instructions.l1_full": 0.0753,
}
BASE = 0.9707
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
