"""The cost model: the time that a schedule takes, as a multiple of a memcpy's.

Each term measures one cause of lost time, and `WEIGHTS` says how much it costs. The weights
are fitted to H100 timings by ``benchmarks/cost_model.py``.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensor_layouts.kernels.indexing import Value, divisor, evaluate
from tensor_layouts.kernels.ir import SECTOR_BYTES, VECTOR_BYTES, WARP
from tensor_layouts.kernels.problem import nominal
from tensor_layouts.kernels.schedule import Schedule

__all__ = ["WEIGHTS", "Cost", "estimate", "read_width", "terms"]

WEIGHTS = {
    "reads.overfetch": 0.2648,
    "reads.gaps": 1.2270,
    "reads.short_runs": 0.0264,
    "reads.short_runs_at_once": 0.0140,
    "reads.split_lines": 0.0222,
    "reads.split_lines_at_once": 0.0130,
    "reads.split_line_pairs": 0.0067,
    "reads.wasted_prefetch": 0.0513,
    "reads.halo": 0.1638,
    "reads.repeated": 0.0037,
    "reads.pages": 0.0285,
    "reads.direct_in_turn": 0.0067,
    "reads.direct_narrow": 0.0053,
    "reads.direct_scattered": 0.0041,
    "writes.split_sectors": 1.0906,
    "writes.short_runs": 0.1974,
    "writes.short_runs_at_once": 0.0129,
    "writes.pages": 0.0382,
    "writes.pages_at_once": 0.0243,
    "writes.narrow": 0.0065,
    "occupancy.too_little": 0.0003,
    "occupancy.too_much": 0.0115,
    "occupancy.too_much_direct": 0.0063,
    "occupancy.small_blocks": 0.0045,
    "occupancy.few_blocks": 0.0152,
    "occupancy.few_and_little": 0.0790,
    "occupancy.busy": 0.0217,
    "instructions.edges": 0.2575,
    "instructions.too_many": 0.1432,
    "instructions.bank_conflicts": 2.2448,
}
BASE = 0.9592

_AT_ONCE_BYTES = 256 << 10
"""About what the GPU reads while one request is on its way."""
_IN_L2_BYTES = 12 << 20
"""About what it reads while a line stays in L2."""
_PAGE_BYTES = 2 << 20
_ISSUE_SLOTS_PER_BYTE = 20
"""Instructions that the threads can run for each byte, at the speed of a memcpy."""


class Cost(NamedTuple):
    """The time that a schedule loses, by cause, in units of a memcpy's."""

    reads: float
    writes: float
    occupancy: float
    instructions: float

    @property
    def total(self) -> float:
        return BASE + sum(self)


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


class _Memory:
    """One side's addresses, to ask how a box of elements lies in them."""

    def __init__(self, strides: Sequence[int], itemsize: int) -> None:
        self.itemsize = itemsize
        self.axes = sorted((abs(stride) * itemsize, k) for k, stride in enumerate(strides))

    def pieces(self, box: Sequence[float], gap: int) -> tuple[float, float]:
        """The bytes in each piece and the number of pieces, if shorter gaps do not count."""
        length: float = self.itemsize
        count = 1.0
        for stride, k in self.axes:
            if stride < length + gap and count == 1:
                length += stride * (box[k] - 1)
            else:
                count *= box[k]
        return length, count

    def run(self, box: Sequence[float]) -> float:
        return self.pieces(box, SECTOR_BYTES)[0]

    def spread(self, box: Sequence[float]) -> float:
        """The bytes that a box's runs span, gaps included, for each distinct element."""
        distinct = math.prod(box[k] for stride, k in self.axes if stride)
        return math.prod(self.pieces(box, SECTOR_BYTES)) / distinct

    def pages(self, box: Sequence[float]) -> float:
        length, count = self.pieces(box, _PAGE_BYTES)
        return count * (1 + length / _PAGE_BYTES)


def terms(
    schedule: Schedule, sizes: Mapping[str, int] | None = None, wavefronts: int = 0
) -> dict[str, float]:
    """The size of each cause. ``wavefronts`` is a block's count in shared memory, if known."""
    problem = schedule.problem

    def number(value: Value) -> int:
        return nominal(value) if not sizes else int(evaluate(value, sizes))

    extents, src_strides, dst_strides = zip(*(map(number, a) for a in problem.axes), strict=True)
    grid = list(map(number, schedule.grid))
    src_size, dst_size = problem.src.itemsize, problem.dst.itemsize
    src, dst = _Memory(src_strides, src_size), _Memory(dst_strides, dst_size)
    elements = math.prod(extents) / math.prod(grid)
    block_bytes = elements * (src_size + dst_size) / 2
    order = [(k, number(radix)) for k, radix in schedule.block_order]
    tile = [n / math.ceil(n / t) for n, t in zip(extents, schedule.tile, strict=True)]

    def covered(span: int) -> list[float]:
        """The box that consecutive blocks cover while they move this many bytes."""
        box, blocks = list(tile), max(span / block_bytes, 1)
        for k, radix in order:
            box[k], blocks = box[k] * min(radix, blocks), max(blocks / radix, 1)
        return list(map(min, box, extents))

    at_once, in_l2 = covered(_AT_ONCE_BYTES), covered(_IN_L2_BYTES)
    reading = 2 * src_size / (src_size + dst_size)
    writing = 2 - reading
    src_grain = schedule.src_run.grain * src_size
    fetched = max(src_grain, schedule.prefetch)
    dst_grain = SECTOR_BYTES if schedule.sector_aligned else schedule.dst_run.grain * dst_size
    src_run, dst_run = src.run(in_l2), dst.run(tile)
    halo = 1 - schedule.unread / (sum(schedule.halo) * schedule.run_step or 1)
    found = {
        "reads.overfetch": reading * max(64 - src_grain, 0) / src_run,
        "reads.gaps": reading * max(src.spread(in_l2) / src.spread(extents) - 1, 0),
        "reads.short_runs": reading * math.sqrt(64 / src_run),
        "reads.short_runs_at_once": 64 / src.run(tile),
        "reads.split_lines": max(256 - src_grain, 0) / src_run,
        "reads.split_lines_at_once": max(128 - fetched, 0) / src.run(at_once),
        "reads.split_line_pairs": max(256 - fetched, 0) / src.run(tile),
        "reads.wasted_prefetch": (fetched - src_grain) / src_run,
        "reads.halo": halo * sum(h / n for h, n in zip(schedule.halo, in_l2, strict=True)),
        "reads.repeated": max(schedule.loads * problem.chunk / math.prod(schedule.tile) - 1, 0),
        "reads.pages": min(src.pages(in_l2) / 32, 1),
        "writes.split_sectors": writing * max(SECTOR_BYTES - dst_grain, 0) / dst_run,
        "writes.short_runs": writing * math.sqrt(64 / dst.run(in_l2)),
        "writes.short_runs_at_once": writing * math.sqrt(64 / dst_run),
        "writes.pages": min(dst.pages(in_l2) / 32, 1),
        "writes.pages_at_once": min(dst.pages(at_once) / 128, 1),
        "writes.narrow": VECTOR_BYTES / (schedule.width * dst_size) - 1,
        **_thread_terms(schedule, block_bytes, grid, wavefronts),
    }
    if not schedule.staged:
        held = [t if k in schedule.dst_run.axes else 1 for k, t in enumerate(tile)]
        if schedule.row_axis is not None:
            held[schedule.row_axis] = schedule.rows
        loads = 1 / (read_width(schedule) * src_size)
        found["reads.direct_in_turn"] = schedule.passes - 1
        found["reads.direct_narrow"] = VECTOR_BYTES * loads - 1
        found["reads.direct_scattered"] = max(SECTOR_BYTES / src.run(held) - 0.25, 0)
    return {name: value for name, value in found.items() if not (problem.fills and "reads" in name)}


def _thread_terms(
    schedule: Schedule, block_bytes: float, grid: Sequence[int], wavefronts: int
) -> dict[str, float]:
    problem, run, width = schedule.problem, schedule.dst_run, schedule.width
    aligned = run.grain % width == 0
    # Each boundary between the run's axes that may fall inside a vector costs a division.
    steps = (math.prod(schedule.box[: k + 1]) for k in run.axes[:-1])
    divisions = sum(not aligned or (step % width and width % step) != 0 for step in steps)
    edges = 0.0
    if schedule.has_edges:
        edges = math.prod(schedule.tile) / run.length * width * (2 - aligned) * (35 + 4 * divisions)
        edges /= grid[run.axes[-1]] if schedule.sector_aligned or aligned else 1
    setup = schedule.threads * (10 + 6 * len(schedule.block_order))
    each_item = 11 + 3 * sum(extent > 1 for extent in schedule.tile)
    each_element = 2.5 / read_width(schedule) + 4 * divisions + problem.conversion_cost
    each_element += {1: 0.75, 2: 0.375}.get(problem.src.itemsize, 0)
    work = setup + edges + (schedule.loads + schedule.stores) * each_item
    work += math.prod(schedule.tile) * each_element
    slots = block_bytes * _ISSUE_SLOTS_PER_BYTE
    conflicts = max(wavefronts / block_bytes - 1 / 14, 0)
    overlapped = 1 if schedule.staged else 1 / schedule.passes
    in_flight = math.log2(schedule.resident_blocks * block_bytes * overlapped / 1024)
    few_blocks = 1 / schedule.resident_blocks**2
    return {
        "occupancy.too_little": max(5.25 - in_flight, 0) ** 2,
        "occupancy.too_much": max(in_flight - 5.5, 0),
        "occupancy.too_much_direct": max(in_flight - 4.5, 0) * (not schedule.staged),
        "occupancy.small_blocks": 2 * WARP / schedule.threads,
        "occupancy.few_blocks": few_blocks,
        # A block past its barrier has no reads in flight, so the others must make up for it.
        "occupancy.few_and_little": few_blocks * max(5.5 - in_flight, 0) * schedule.staged,
        "occupancy.busy": work / slots * max(6.5 - in_flight, 0),
        "instructions.edges": edges / slots,
        "instructions.too_many": max(work / slots - 0.35, 0) ** 2,
        "instructions.bank_conflicts": conflicts / schedule.resident_blocks,
    }


def estimate(
    schedule: Schedule, sizes: Mapping[str, int] | None = None, wavefronts: int = 0
) -> Cost:
    lost = dict.fromkeys(Cost._fields, 0.0)
    for name, size in terms(schedule, sizes, wavefronts).items():
        lost[name.partition(".")[0]] += WEIGHTS[name] * size
    return Cost(**lost)
