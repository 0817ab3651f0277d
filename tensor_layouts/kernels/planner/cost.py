"""The cost model: the time that a schedule takes, as a multiple of a memcpy's.

Each term measures one cause of lost time, and the target's weights say how much it costs.
A multiprocessor works while DRAM does, so its ``instructions`` count only as they near the rest.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.hardware.targets import Target
from tensor_layouts.hardware.weights import Weights
from tensor_layouts.kernels.ir.symbols import typical
from tensor_layouts.kernels.planner.occupancy import Block, multiprocessor_terms, order_terms
from tensor_layouts.kernels.planner.schedule import Schedule
from tensor_layouts.kernels.planner.traffic import Footprint, Numbers, lines_touched, traffic_terms
from tensor_layouts.kernels.problem.problem import Canonical, Problem

__all__ = [
    "SHARPNESS",
    "Cost",
    "estimate",
    "is_small",
    "moved_bytes",
    "numbers_of",
    "overlapped",
    "terms",
    "total",
    "weights_of",
]

SHARPNESS = 8
"""Of the bend between a copy that waits for memory and one that waits for its instructions."""


class Cost(NamedTuple):
    """The time of a schedule, by cause, in units of a memcpy's."""

    base: float
    reads: float
    writes: float
    occupancy: float
    instructions: float
    latency: float

    @property
    def total(self) -> float:
        return sum(self)

    def __str__(self) -> str:
        _, *lost = self._asdict().items()
        causes = ", ".join(f"{cause} {time:.1%}" for cause, time in lost[: 4 + bool(self.latency)])
        if self.latency:
            return f"a small copy, in which latency counts; extra time: {causes}"
        return f"{1 / self.total:.2f} of memcpy on a large array; extra time: {causes}"


def _numbers(problem: Canonical, sizes: Mapping[str, int]) -> Numbers:
    extents, src, dst = zip(
        *([typical(x, sizes) for x in axis] for axis in problem.axes), strict=True
    )
    extents = tuple(max(extent, 1) for extent in extents)
    return Numbers(
        extents,
        Footprint(extents, src, problem.src.itemsize),
        Footprint(extents, dst, problem.dst.itemsize),
    )


@functools.lru_cache(maxsize=16)
def numbers_of(problem: Canonical) -> Numbers:
    """At the typical sizes."""
    return _numbers(problem, problem.typical_sizes)


@functools.lru_cache(maxsize=64)
def _cut(extents: tuple[int, ...], tile: tuple[int, ...]) -> tuple[list[int], tuple[float, ...]]:
    """The tiles along each axis, and the extents of the average one."""
    grid = [*map(ceil_div, extents, tile)]
    return grid, tuple(map(operator.truediv, extents, grid))


def terms(
    schedule: Schedule, sizes: Mapping[str, int] | None = None, wavefronts: int = 0
) -> dict[str, float]:
    """The size of each cause. ``wavefronts`` is a block's count in shared memory, if known."""
    problem = schedule.problem
    numbers = _numbers(problem, sizes) if sizes else numbers_of(problem)
    grid, tile = _cut(numbers.extents, schedule.tile)
    order: Any = schedule.block_order
    if problem.typical_sizes:
        order = [(k, max(typical(n, sizes or problem.typical_sizes), 1)) for k, n in order]
    # Most alternatives differ only in the order of their blocks or in their prefetch.
    digits = len(order), schedule.divisions if problem.typical_sizes else 0
    key = schedule.threads, digits, schedule.padding, schedule.swizzle is None, wavefronts
    known = _terms_in_a_block(schedule.vectors, schedule.target, numbers.extents)
    if key not in known:
        block = Block(math.prod(tile), grid, wavefronts, *lines_touched(schedule, numbers, tile))
        small = is_small(problem, schedule.target)
        known[key] = multiprocessor_terms(schedule, block, is_small=small)
    in_order = order_terms(schedule, numbers.extents, order, known[key]["instructions.waits"])
    return traffic_terms(schedule, numbers, order, tile) | known[key] | in_order


@functools.lru_cache(maxsize=128)
def _terms_in_a_block(*_: object) -> dict[object, dict[str, float]]:
    return {}


def moved_bytes(problem: Problem) -> int:
    arrays = *problem.sources[:1], *(output.data for output in problem.outputs)
    return math.prod(problem.typical_extents) * sum(array.bits for array in arrays) // 8


@functools.lru_cache(maxsize=16)
def is_small(problem: Problem, target: Target) -> bool:
    """Whether a copy ends within a few waves of blocks, and may find its data in L2.

    A size that nobody has given a typical value is taken to be large.
    """
    is_known = problem.typical_sizes.keys() <= dict(problem.hints).keys()
    return is_known and moved_bytes(problem) < 2 * target.l2_bytes


def weights_of(problem: Canonical, target: Target) -> Weights:
    return target.small_weights if is_small(problem, target) else target.weights


@functools.cache
def _cause(term: str) -> str:
    return term.partition(".")[0]


def overlapped(rest: Any, instructions: Any) -> Any:
    """A little more than the longer of two times."""
    return (rest**SHARPNESS + instructions**SHARPNESS) ** (1 / SHARPNESS)


def total(schedule: Schedule) -> float:
    """`estimate`'s total, in less time."""
    weights, sizes = weights_of(schedule.problem, schedule.target), terms(schedule)
    rest, instructions = (
        sum(map(operator.mul, map(sizes.get, some, itertools.repeat(0)), some.values()))
        for some in weights.apart
    )
    return float(overlapped(weights.base + rest, instructions))


def estimate(
    schedule: Schedule, sizes: Mapping[str, int] | None = None, wavefronts: int = 0
) -> Cost:
    weights = weights_of(schedule.problem, schedule.target)
    time = dict.fromkeys(Cost._fields, 0.0) | {"base": weights.base}
    for name, size in terms(schedule, sizes, wavefronts).items():
        time[_cause(name)] += weights.by_term.get(name, 0) * size
    rest = sum(time.values()) - time["instructions"]
    return Cost(**time | {"instructions": overlapped(rest, time["instructions"]) - rest})
