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
    "reads.overfetch": 0.1720,
    "reads.gaps": 1.2270,
    "reads.short_runs": 0.0271,
    "reads.short_runs_at_once": 0.0041,
    "reads.split_lines": 0.0232,
    "reads.split_lines_at_once": 0.0171,
    "reads.split_line_pairs": 0.0053,
    "reads.wasted_prefetch": 0.0595,
    "reads.halo": 0.0000,
    "reads.repeated": 0.0000,
    "reads.pages": 0.0093,
    "reads.x_rep2": 0.0106,
    "reads.x_halo_once": 0.0351,
    "reads.x_halo_tile": 0.0000,
    "reads.x_over_tile": 0.0216,
    "reads.x_over_once": 0.0000,
    "reads.x_pages_once": 0.0002,
    "reads.x_pages_tile": 0.0000,
    "reads.x_pages_many": 0.0090,
    "reads.x_short_once": 0.0000,
    "reads.x_short_lin": 0.0000,
    "reads.direct_in_turn": 0.0067,
    "reads.direct_narrow": 0.0122,
    "reads.direct_scattered": 0.0070,
    "writes.split_sectors": 1.0297,
    "writes.row_ends": 0.7559,
    "writes.x_split2": 0.0464,
    "writes.x_split3": 0.0000,
    "writes.x_split4": 13.1060,
    "writes.x_split5": 0.1137,
    "writes.x_lines": 0.0000,
    "writes.x_pages_many": 0.0044,
    "writes.x_pages_tile": 0.0173,
    "writes.x_short_once": 0.0024,
    "writes.x_short_lin": 0.0000,
    "writes.short_runs": 0.2215,
    "writes.short_runs_at_once": 0.0084,
    "writes.pages": 0.0362,
    "writes.pages_at_once": 0.0041,
    "writes.narrow": 0.0058,
    "occupancy.x_ragged": 0.0000,
    "occupancy.too_little": 0.0107,
    "occupancy.too_much": 0.0078,
    "occupancy.too_much_direct": 0.0074,
    "occupancy.small_blocks": 0.0053,
    "occupancy.few_blocks": 0.0026,
    "occupancy.few_and_little": 0.0086,
    "occupancy.busy": 0.0000,
    "occupancy.x_busy2": 0.0150,
    "occupancy.x_l1busy": 0.0321,
    "occupancy.x_issue_few": 0.0000,
    "occupancy.x_issue_warps": 0.0322,
    "occupancy.x_l1_warps": 0.0088,
    "occupancy.x_l1_few": 0.0259,
    "occupancy.x_both": 0.0000,
    "occupancy.x_warps": 0.0000,
    "occupancy.x_rounds": 0.0025,
    "instructions.edges": 0.0000,
    "instructions.too_many": 0.0000,
    "instructions.x_issue6": 0.2771,
    "instructions.x_l16": 0.0625,
    "instructions.x_l18": 0.3301,
    "instructions.bank_conflicts": 0.0000,
}
BASE = 0.9686

_AT_ONCE_BYTES = 256 << 10
"""About what the GPU reads while one request is on its way."""
_IN_L2_BYTES = 12 << 20
"""About what it reads while a line stays in L2."""
_PAGE_BYTES = 2 << 20
_ISSUE_SLOTS_PER_BYTE = 22
"""Instructions that the threads can run for each byte, at the speed of a memcpy."""
_WAVEFRONTS_PER_BYTE = 0.17
"""Accesses that the L1 and shared memory can serve for each byte, at that speed."""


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
    row_ends = 0.0
    if schedule.sector_aligned:
        # The halo moves the edges between tiles, and not those of the axis that they cut.
        whole_row = schedule.run_step * extents[schedule.dst_run.axes[-1]] * dst_size
        pitch = math.gcd(
            whole_row, *(dst_size * n for n in dst_strides[len(schedule.dst_run.axes) :])
        )
        row_ends = (pitch % SECTOR_BYTES != 0) * SECTOR_BYTES / whole_row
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
        "writes.row_ends": writing * row_ends,
        "writes.x_split2": writing * max(SECTOR_BYTES - dst_grain, 0) / dst.run(at_once),
        "writes.x_split3": (dst_grain < SECTOR_BYTES)
        * writing
        * 32
        / (schedule.dst_run.length * dst_size),
        "writes.x_split4": (dst_grain < SECTOR_BYTES) * writing * 32 / dst.run(in_l2),
        "writes.x_split5": (dst_grain < 16) * writing * 32 / dst_run,
        "writes.x_lines": writing
        * max(128 - max(dst_grain, schedule.dst_run.grain * dst_size), 0)
        / dst_run,
        "reads.x_rep2": max(schedule.loads * problem.chunk / math.prod(schedule.tile) - 1, 0) ** 2,
        "reads.x_halo_once": halo * sum(h / n for h, n in zip(schedule.halo, at_once, strict=True)),
        "reads.x_halo_tile": halo * sum(h / n for h, n in zip(schedule.halo, tile, strict=True)),
        "reads.x_over_tile": reading * max(32 - src_grain, 0) / src.run(tile),
        "reads.x_over_once": reading * max(64 - src_grain, 0) / src.run(at_once),
        "reads.x_pages_once": min(src.pages(at_once) / 128, 1),
        "reads.x_pages_tile": min(src.pages(tile) / 128, 3),
        "reads.x_pages_many": min(src.pages(in_l2) / 256, 1),
        "writes.x_pages_many": min(dst.pages(in_l2) / 256, 1),
        "writes.x_pages_tile": min(dst.pages(tile) / 128, 3),
        "reads.x_short_once": math.sqrt(64 / src.run(at_once)),
        "writes.x_short_once": math.sqrt(64 / dst.run(at_once)),
        "writes.x_short_lin": 64 / dst.run(in_l2),
        "reads.x_short_lin": 64 / src_run,
        "occupancy.x_ragged": 1 - elements / math.prod(schedule.tile),
        "writes.short_runs": writing * math.sqrt(64 / dst.run(in_l2)),
        "writes.short_runs_at_once": writing * math.sqrt(64 / dst_run),
        "writes.pages": min(dst.pages(in_l2) / 32, 1),
        "writes.pages_at_once": min(dst.pages(at_once) / 128, 1),
        "writes.narrow": VECTOR_BYTES / (schedule.width * dst_size) - 1,
        **_thread_terms(schedule, elements, grid, wavefronts),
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


def _edge_lanes(schedule: Schedule, grid: Sequence[int]) -> float:
    """The work items that an average block spends on single elements at the ends of rows."""
    if not schedule.has_edges:
        return 0
    run = schedule.dst_run
    aligned = run.grain % schedule.edge_grain == 0
    lanes = math.prod(schedule.tile) / run.length * schedule.edge_grain * (2 - aligned)
    return lanes / grid[run.axes[-1]] if schedule.sector_aligned or aligned else lanes


def _instructions(schedule: Schedule, elements: float, edge_lanes: float) -> float:
    """What a block's threads run, in all. The counts agree with Nsight Compute's to about 20%."""
    problem, run, width = schedule.problem, schedule.dst_run, schedule.width
    skewed = run.grain % width != 0
    # Each boundary between the run's axes that may fall inside a vector has to be looked for.
    periods = {math.prod(schedule.box[: k + 1]) for k in run.axes[:-1]} - {1}
    crossings = [
        min(n, width) / math.gcd(n, run.grain, width)
        for n in periods
        if skewed or (n % width and width % n)
    ]
    row_axes = sum(extent > 1 for extent in schedule.tile[len(run.axes) :])
    each_thread = 6 * len(schedule.block_order)
    each_chunk = 30 + 18 * (schedule.src_run.grain % problem.chunk != 0)
    each_item = 10 * row_axes + 22 * skewed + 5 * len(crossings)
    each_read = 1 + 3.5 * (schedule.swizzle is not None) if schedule.staged else 8
    each_element = each_read / read_width(schedule) + 2.5 * sum(crossings) / width / schedule.rows
    each_element += {1: 0.75, 2: 0.5}.get(problem.src.itemsize, 0) + problem.conversion_cost
    return (
        schedule.threads * each_thread
        + schedule.loads * each_chunk
        + schedule.stores * each_item
        + elements * each_element
        + edge_lanes * 33
    )


def _thread_terms(
    schedule: Schedule, elements: float, grid: Sequence[int], wavefronts: int
) -> dict[str, float]:
    problem = schedule.problem
    block_bytes = elements * (problem.src.itemsize + problem.dst.itemsize) / 2
    edge_lanes = _edge_lanes(schedule, grid)
    # The shares of the time of a memcpy for which the issue slots and the L1 would be busy.
    issue = _instructions(schedule, elements, edge_lanes) / block_bytes / _ISSUE_SLOTS_PER_BYTE
    l1 = 0.0
    if schedule.staged:
        ideal = schedule.loads / 8 + math.prod(schedule.tile) / WARP * max(
            1 / read_width(schedule), problem.src.itemsize / 4
        )
        accesses = (
            (max(wavefronts, ideal) + schedule.loads * 0.3) * elements / math.prod(schedule.tile)
        )
        accesses += schedule.loads / schedule.chunks_per_row + edge_lanes / 8
        l1 = accesses / block_bytes / _WAVEFRONTS_PER_BYTE
    overlapped = 1 if schedule.staged else 1 / schedule.passes
    in_flight = math.log2(schedule.resident_blocks * block_bytes * overlapped / 1024)
    few_blocks = 1 / schedule.resident_blocks**2
    warps = schedule.resident_blocks * schedule.threads / 2048
    rounds = schedule.stores / schedule.threads
    return {
        "occupancy.too_little": max(5.25 - in_flight, 0) ** 2,
        "occupancy.too_much": max(in_flight - 5.5, 0),
        "occupancy.too_much_direct": max(in_flight - 4.5, 0) * (not schedule.staged),
        "occupancy.small_blocks": 2 * WARP / schedule.threads,
        "occupancy.few_blocks": few_blocks,
        # A block past its barrier has no reads in flight, so the others must make up for it.
        "occupancy.few_and_little": few_blocks * max(5.5 - in_flight, 0) * schedule.staged,
        "occupancy.busy": issue * max(6.5 - in_flight, 0),
        "occupancy.x_busy2": issue**2 * max(6.5 - in_flight, 0),
        "occupancy.x_l1busy": l1**2 * max(6.5 - in_flight, 0),
        "occupancy.x_issue_few": issue**2 / schedule.resident_blocks,
        "occupancy.x_issue_warps": issue**2 * (1 - warps),
        "occupancy.x_l1_warps": l1**2 * (1 - warps),
        "occupancy.x_l1_few": l1**2 / schedule.resident_blocks,
        "occupancy.x_both": l1 * issue,
        "occupancy.x_warps": (1 - warps) * schedule.staged,
        "occupancy.x_rounds": issue * (math.ceil(rounds) / max(rounds, 0.01) - 1) * schedule.staged,
        "instructions.edges": edge_lanes / block_bytes,
        "instructions.too_many": max(issue - 0.35, 0) ** 2,
        "instructions.x_issue6": max(issue - 0.6, 0),
        "instructions.x_l16": max(l1 - 0.6, 0),
        "instructions.x_l18": max(l1 - 0.8, 0),
        "instructions.bank_conflicts": max(l1 - 0.4, 0) ** 2,
    }


def estimate(
    schedule: Schedule, sizes: Mapping[str, int] | None = None, wavefronts: int = 0
) -> Cost:
    lost = dict.fromkeys(Cost._fields, 0.0)
    for name, size in terms(schedule, sizes, wavefronts).items():
        lost[name.partition(".")[0]] += WEIGHTS.get(name, 0) * size
    return Cost(**lost)
