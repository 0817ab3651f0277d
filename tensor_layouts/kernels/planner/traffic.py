"""Causes of lost time in the memory system: how a schedule's reads and writes lie in DRAM."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

from tensor_layouts.hardware.targets import LINE_BYTES, SECTOR_BYTES, VECTOR_BYTES, WARP
from tensor_layouts.kernels.plan.spread import Spread
from tensor_layouts.kernels.planner.schedule import Schedule

__all__ = ["Footprint", "Numbers", "lines_touched", "spread_for", "traffic_terms"]

_AT_ONCE_BYTES = 256 << 10
"""About what the GPU reads while one request is on its way."""
_L2_SHARE = 0.24
"""About how much of L2's size it reads while a line stays there."""
_PAGE_BYTES = 2 << 20


class Footprint:
    """One side's addresses, to ask how a box of elements lies in them."""

    def __init__(self, extents: Sequence[int], strides: Sequence[int], itemsize: int) -> None:
        self.itemsize, self.strides = itemsize, strides
        self._axes = sorted((abs(stride) * itemsize, k) for k, stride in enumerate(strides))
        self._pieces = functools.lru_cache(maxsize=256)(self._count_pieces)
        self._least_spread = self._spread(tuple(extents))

    def _count_pieces(self, box: Sequence[float], gap: int) -> tuple[float, float]:
        """The bytes in each piece and the number of pieces, if shorter gaps do not count."""
        length: float = self.itemsize
        count = 1.0
        for stride, k in self._axes:
            if stride < length + gap and count == 1:
                length += stride * (box[k] - 1)
            else:
                count *= box[k]
        return length, count

    def run(self, box: Sequence[float]) -> float:
        """The bytes in each contiguous piece of a box."""
        return self._pieces(box, SECTOR_BYTES)[0]

    def _spread(self, box: Sequence[float]) -> float:
        distinct = math.prod([box[k] for stride, k in self._axes if stride])
        return math.prod(self._pieces(box, SECTOR_BYTES)) / distinct

    def gaps(self, box: Sequence[float]) -> float:
        """The bytes in a box's runs that belong to other boxes, for each one of its own."""
        return max(self._spread(box) / self._least_spread - 1, 0)

    def pages(self, box: Sequence[float]) -> float:
        length, count = self._pieces(box, _PAGE_BYTES)
        return count * (1 + length / _PAGE_BYTES)


class Numbers(NamedTuple):
    """A problem with a value for each run-time size."""

    extents: tuple[int, ...]
    src: Footprint
    dst: Footprint


def _dst_grain(schedule: Schedule) -> int:
    """A tile's destination rows start at multiples of this many bytes."""
    natural = schedule.tiling.dst_run.grain * schedule.problem.dst.itemsize
    return SECTOR_BYTES if schedule.sector_aligned else natural


def _row_ends(schedule: Schedule, numbers: Numbers) -> float:
    """Split sectors for each one written. A halo avoids them only between tiles of one row."""
    if not schedule.sector_aligned:
        return 0
    axis = schedule.tiling.dst_run.axes[-1]
    row = schedule.tiling.run_step * numbers.extents[axis]
    sector = SECTOR_BYTES // numbers.dst.itemsize
    return sector / row if math.gcd(row, *numbers.dst.strides[axis + 1 :]) % sector else 0


def _lines_of_a_warp(schedule: Schedule, src: Footprint) -> int:
    """The cache lines that the first load of a direct schedule's first warp touches."""
    indices, offsets = range(0, WARP * schedule.width, schedule.width), [0] * WARP
    period = 1
    for k, extent in enumerate(schedule.tile):
        together = schedule.rows if k == schedule.tiling.row_axis else 1
        count, step = extent // together, together * src.strides[k] * src.itemsize
        if count > 1 and period <= indices[-1]:
            offsets = [
                x + n // period % count * step for x, n in zip(offsets, indices, strict=True)
            ]
            period *= count
    return len({offset // LINE_BYTES for offset in offsets})


def lines_touched(
    schedule: Schedule, numbers: Numbers, tile: Sequence[float]
) -> tuple[float, float, float]:
    """How many lines the L1 looks up for an average block's loads, and for its stores.

    And how many stretches that a warp stores at once may begin inside a sector.
    """
    _, src, dst = numbers
    elements, tiling = math.prod(tile), schedule.tiling

    def lines(itemsize: int, piece: float, grain: int) -> float:
        is_inside = grain >= min(piece, LINE_BYTES)
        each = math.ceil(piece / LINE_BYTES) if is_inside else 1 + (piece - grain) / LINE_BYTES
        return elements * itemsize / piece * each

    if schedule.staged:
        read = lines(src.itemsize, src.run(tile), tiling.src_run.grain * src.itemsize)
    else:
        loads = schedule.rows * schedule.width / schedule.vectors.read_width
        read = math.ceil(schedule.stores / WARP) * loads * _lines_of_a_warp(schedule, src)
    piece = min(dst.run(tile), WARP * schedule.width * dst.itemsize)
    grain = _dst_grain(schedule)
    split = elements / min(tiling.dst_run.length, WARP * schedule.width) * (grain < SECTOR_BYTES)
    return read, lines(dst.itemsize, piece, grain), split


def _covered(
    numbers: Numbers, order: Sequence[tuple[int, int]], tile: Sequence[float], span: float
) -> tuple[float, ...]:
    """The box that consecutive blocks cover while they move ``span`` bytes."""
    extents, src, dst = numbers
    box, blocks = list(tile), span / (math.prod(tile) * (src.itemsize + dst.itemsize) / 2)
    for k, radix in order:
        if blocks <= 1:
            break
        box[k], blocks = min(box[k] * min(radix, blocks), extents[k]), blocks / radix
    return tuple(box)


def spread_for(schedule: Schedule, numbers: Numbers) -> Spread | None:
    """If blocks move a few columns of many rows together, and those are whole periods long."""
    problem, period = schedule.problem, schedule.target.stack_period
    if not period or problem.typical_sizes:
        return None
    order = cast("Sequence[tuple[int, int]]", schedule.block_order)
    box = _covered(numbers, order, schedule.tile, _L2_SHARE * schedule.target.l2_bytes)
    fast = problem.src_order[0]
    for side, along, across in ((numbers.dst, 0, fast), (numbers.src, fast, 0)):
        pitch, spread = side.strides[across] * side.itemsize, Spread(along, side.itemsize, period)
        is_narrow = side.strides[along] == 1 and box[along] * side.itemsize < period / 8
        if is_narrow and pitch % period == 0 and spread.order(schedule.tile, schedule.tiling.grid):
            return spread
    return None


def traffic_terms(
    schedule: Schedule, numbers: Numbers, order: Sequence[tuple[int, int]], tile: Sequence[float]
) -> dict[str, float]:
    """``order`` is the schedule's block order, and ``tile`` the extents of its average tile."""
    _, src, dst = numbers
    at_once = _covered(numbers, order, tile, _AT_ONCE_BYTES)
    in_l2 = _covered(numbers, order, tile, _L2_SHARE * schedule.target.l2_bytes)
    reading = 2 * src.itemsize / (src.itemsize + dst.itemsize)
    writing = 2 - reading
    written = dst.run(tile)
    split = writing * max(SECTOR_BYTES - _dst_grain(schedule), 0) / written
    row_ends = writing * _row_ends(schedule, numbers)
    pages = min(dst.pages(in_l2) / 32, 1)
    row_grain = math.gcd(*dst.strides[len(schedule.tiling.dst_run.axes) :]) * dst.itemsize
    writes = {
        "writes.split_sectors": split,
        "writes.many_split": (split + row_ends) ** 2,
        # A partial write makes L2 read the sector, which costs more the further apart they lie.
        "writes.scattered_split": (split + row_ends) * pages,
        "writes.short_runs": writing * math.sqrt(64 / dst.run(in_l2)),
        "writes.short_runs_in_tile": writing * math.sqrt(64 / written),
        "writes.pages": pages,
        "writes.pages_in_tile": min(dst.pages(tile) / 128, 3),
        # Where all rows start alike, a pair of lines is best written by one block.
        "writes.lone_lines": written < 2 * LINE_BYTES and row_grain % (2 * LINE_BYTES) == 0,
        "writes.narrow": VECTOR_BYTES / (schedule.width * dst.itemsize) - 1,
        "writes.half_lines": max(64 / written - 1, 0) * writing,
        # With a pitch that is known only at run time, a row may start anywhere in a line.
        "writes.run_time_rows": 64 / written * (not isinstance(schedule.tiling.pitch, int)),
        "writes.parts_of_words": max(4 / (schedule.width * dst.itemsize) - 1, 0)
        * (schedule.stores / schedule.threads),
    }
    if schedule.problem.fills:
        return writes
    src_grain = schedule.tiling.src_run.grain * src.itemsize
    fetched = max(src_grain, schedule.prefetch)
    read, cached = src.run(tile), src.run(in_l2)
    halo = 0.0
    if schedule.sector_aligned:
        axis = schedule.tiling.dst_run.axes[-1]
        unread = (
            schedule.tiling.box[axis] * schedule.tiling.skipped_rows / schedule.tiling.gathered_rows
        )
        halo = (schedule.tiling.halo[axis] - unread) / in_l2[axis]
    staged = schedule.loads * schedule.problem.chunk / math.prod(schedule.tile)
    # Reading more than is needed costs more where DRAM is already busy with short writes.
    overfetch = reading * max(64 - src_grain, 0) / cached * math.sqrt(64 / dst.run(at_once))
    split_lines = max(128 - src_grain, 0) / read
    reads = {
        "reads.overfetch": overfetch,
        "reads.gaps": reading * src.gaps(in_l2),
        "reads.short_runs": reading * math.sqrt(64 / cached),
        "reads.short_runs_in_tile": 64 / read,
        "reads.split_sectors": reading * max(SECTOR_BYTES - src_grain, 0) / read,
        "reads.split_lines": max(256 - src_grain, 0) / cached,
        "reads.split_lines_at_once": max(128 - fetched, 0) / src.run(at_once),
        "reads.split_lines_in_tile": split_lines,
        "reads.split_line_pairs": max(256 - fetched, 0) / read,
        "reads.wasted_prefetch": (fetched - src_grain) / cached,
        "reads.long_prefetch": split_lines * (schedule.prefetch > LINE_BYTES),
        "reads.prefetch": schedule.prefetch / 256,
        "reads.halo": halo * writes["writes.short_runs"],
        "reads.repeated": max(staged - 1, 0) ** 2,
        "reads.pages": min(src.pages(in_l2) / 32, 1),
    }
    if not schedule.staged:
        reads["reads.direct_in_turn"] = schedule.passes - 1
        loads = VECTOR_BYTES / (schedule.vectors.read_width * src.itemsize)
        reads["reads.direct_narrow"] = loads - 1
        # The L1 looks up one line at a time, and a block stays until its last warp is served.
        reads["reads.direct_spread"] = _lines_of_a_warp(schedule, src) / WARP
        lookups = loads * reads["reads.direct_spread"]
        reads["reads.direct_lookups"] = lookups / schedule.resident_blocks
        reads["reads.direct_scattered"] = max(lookups - 2, 0)
    return reads | writes
