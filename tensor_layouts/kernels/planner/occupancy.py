"""Causes of lost time in a multiprocessor: instructions, shared accesses and bytes in flight.

The counts of instructions and of accesses agree with Nsight Compute's to about 20%.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensor_layouts.hardware.targets import WARP
from tensor_layouts.kernels.planner.schedule import Schedule

__all__ = ["latency_terms", "occupancy_terms"]

_BYTES_PER_CLOCK = 12.8
"""The H100's, for which the figures below and the terms' thresholds hold."""
_ISSUE_SLOTS_PER_BYTE = 22
"""Instructions that the threads can run for each byte, at the speed of a memcpy."""
_WAVEFRONTS_PER_BYTE = 0.17
"""Accesses that the L1 and shared memory can serve for each byte, at that speed."""
_CLOCKS_OF_A_LAUNCH = 2500
"""What an empty kernel takes."""
_CLOCKS_BEFORE_A_BLOCK, _CLOCKS_TO_START_A_BLOCK = 2000, 300
"""The part of that before any block starts; and each block's part, on each multiprocessor."""


def _edge_items(schedule: Schedule, grid: Sequence[int]) -> float:
    """The work items that an average block spends on single elements at the ends of rows."""
    if not schedule.vectors.has_edges:
        return 0
    run, grain = schedule.tiling.dst_run, schedule.vectors.edge_grain
    aligned = run.grain % grain == 0
    items = math.prod(schedule.tile) / run.length * grain * (2 - aligned)
    return items / grid[run.axes[-1]] if schedule.sector_aligned or aligned else items


def _instructions(schedule: Schedule, elements: float, edge_items: float) -> float:
    """What a block's threads run, in all."""
    problem, run, width = schedule.problem, schedule.tiling.dst_run, schedule.width
    skewed = run.grain % width != 0
    # Each boundary between the run's axes that may fall inside a vector has to be looked for.
    crossings = sum(
        min(period, width) / math.gcd(period, run.grain, width)
        for period in {math.prod(schedule.tiling.box[: k + 1]) for k in run.axes[:-1]}
        if skewed or (period % width and width % period)
    )
    src_row_axes = sum(
        n > 1 and k not in schedule.tiling.src_run.axes for k, n in enumerate(schedule.tiling.box)
    )
    dst_row_axes = sum(n > 1 for n in schedule.tile[len(run.axes) :])
    each_thread = 12 + 6.5 * len(schedule.block_order)
    each_chunk = 25 + 5 * src_row_axes + 8 * (schedule.tiling.src_run.grain % problem.chunk != 0)
    each_item = 5 * dst_row_axes + 16 * skewed + 3 * crossings
    if problem.needs_wide_offsets:
        each_chunk, each_item = each_chunk + 8, each_item + 6
    each_read = 2.8 + 2.5 * (schedule.swizzle is not None) if schedule.staged else 5
    return (
        schedule.threads * each_thread
        + schedule.loads * each_chunk
        + schedule.stores * each_item
        + elements * (each_read / schedule.vectors.read_width + problem.conversion_cost)
        + edge_items * 18
    )


def _accesses(schedule: Schedule, elements: float, edge_items: float, wavefronts: int) -> float:
    """The wavefronts of a staged block in shared memory and in the L1, which share a pipeline."""
    whole = math.prod(schedule.tile)
    words = max(1 / schedule.vectors.read_width, schedule.problem.src.itemsize / 4)
    shared = max(wavefronts, schedule.loads / 8 + whole * words / WARP)
    rows = schedule.loads / schedule.tiling.chunks_per_row
    return (shared + 0.3 * schedule.loads) * elements / whole + rows + edge_items / 8


def occupancy_terms(
    schedule: Schedule, elements: float, grid: Sequence[int], wavefronts: int
) -> dict[str, float]:
    """``elements`` are those of the average tile, and ``wavefronts`` a whole one's, or 0."""
    problem, staged, blocks = schedule.problem, schedule.staged, schedule.resident_blocks
    block_bytes = elements * (problem.src.itemsize + problem.dst.itemsize) / 2
    edge_items, target = _edge_items(schedule, grid), schedule.target
    # Where DRAM is faster, the same bytes give a multiprocessor less time.
    block_bytes *= _BYTES_PER_CLOCK / target.bytes_per_clock
    # The shares of a memcpy's time for which the issue slots and the L1 would be busy.
    issue = _instructions(schedule, elements, edge_items) / block_bytes / _ISSUE_SLOTS_PER_BYTE
    accesses = _accesses(schedule, elements, edge_items, wavefronts) if staged else 0
    l1 = accesses / block_bytes / _WAVEFRONTS_PER_BYTE
    in_flight = math.log2(blocks * block_bytes / (1 if staged else schedule.passes) / 1024)
    return {
        "occupancy.too_little": max(5.25 - in_flight, 0) ** 2,
        "occupancy.too_much": max(in_flight - 5.5, 0),
        "occupancy.too_much_direct": max(in_flight - 4.5, 0) * (not staged),
        "occupancy.direct": not staged,
        "occupancy.large_blocks": block_bytes / (16 << 10),
        # Loads wait in the L1, which is what shared memory leaves of their common store.
        "occupancy.small_l1": blocks * schedule.shared_bytes / target.shared_per_multiprocessor,
        "occupancy.small_blocks": 2 * WARP / schedule.threads,
        "occupancy.ragged_tiles": 1 - elements / math.prod(schedule.tile),
        # A block past its barrier has no reads in flight, so the others must make up for it.
        "occupancy.few_and_little": max(5.5 - in_flight, 0) / blocks**2 * staged,
        "occupancy.busy_and_little": (issue**2 + l1**2) * max(6.5 - in_flight, 0),
        "occupancy.l1_and_few_warps": l1**2
        * (1 - blocks * schedule.threads / target.threads_per_multiprocessor),
        "occupancy.busy_and_few_blocks": (issue**2 + l1**2) / blocks**2,
        "instructions.too_many": max(issue - 0.6, 0),
        "instructions.l1_busy": max(l1 - 0.6, 0),
        "instructions.l1_full": max(l1 - 0.8, 0),
    }


def latency_terms(
    schedule: Schedule,
    elements: float,
    grid: Sequence[int],
    wavefronts: int,
    lines: tuple[float, float],
) -> dict[str, float]:
    """What a copy of a few waves waits for: one thread's chain, and the busiest multiprocessor.

    Each is in thousands of clocks or in round trips, over the time that a memcpy takes.
    """
    problem, target, staged = schedule.problem, schedule.target, schedule.staged
    block_bytes = elements * (problem.src.itemsize + problem.dst.itemsize)
    edge_items, each = _edge_items(schedule, grid), math.prod(grid) / target.multiprocessors
    busiest, waves = math.ceil(each), each / schedule.resident_blocks
    accesses = _accesses(schedule, elements, edge_items, wavefronts) if staged else 0
    store_passes, vectors = math.ceil(schedule.stores / schedule.threads), schedule.vectors
    values = store_passes * schedule.width * schedule.rows
    transfer = each * block_bytes / target.bytes_per_clock
    memcpy = _CLOCKS_OF_A_LAUNCH + transfer
    terms = {
        "latency.barrier": staged,
        "latency.edges": vectors.has_edges,
        "latency.block": block_bytes / (32 << 10),
        "latency.gather": values / vectors.read_width / 16,
        "latency.values": values / 64,
        "latency.conversions": values * problem.conversion_cost / 100,
        "latency.stores": busiest * schedule.stores * schedule.rows / WARP / 1000,
        "latency.passes": schedule.passes - 1,
        "latency.store_passes": store_passes - 1,
        "latency.later_waves": max(waves - 1, 0),
        "latency.last_wave": (math.ceil(waves) - waves) * (waves > 1),
        "latency.blocks": busiest / 10,
        "latency.l1": busiest * accesses / 1000,
        "latency.read_lines": busiest * lines[0] / 1000,
        "latency.write_lines": busiest * lines[1] / 1000,
        "latency.later_write_lines": busiest * lines[1] / 1000 * (waves > 1),
        "latency.passes_in_transfer": (schedule.passes - 1) * transfer / 1000,
        "latency.divisions": schedule.divisions * max(waves, 1),
        "latency.launches": max(
            each * _CLOCKS_TO_START_A_BLOCK - memcpy + _CLOCKS_BEFORE_A_BLOCK, 0
        )
        / 1000,
        "latency.direct_passes": (store_passes - 1) * (not staged),
        "latency.direct_edges": busiest * edge_items / 1000 * (not staged),
        "latency.few_blocks": staged / schedule.resident_blocks,
        "latency.edge_passes": math.ceil(_edge_items(schedule, [1] * len(grid)) / schedule.threads),
    }
    return {name: 1000 * size / memcpy for name, size in terms.items()}
