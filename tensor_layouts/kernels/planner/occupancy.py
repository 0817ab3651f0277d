"""Causes of lost time in a multiprocessor: instructions, shared accesses and bytes in flight."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensor_layouts.core.scalars import is_power_of_two
from tensor_layouts.hardware.targets import WARP
from tensor_layouts.kernels.planner.schedule import Schedule

__all__ = ["Block", "multiprocessor_terms", "order_terms"]

_ISSUE_SLOTS = 4 * WARP
"""The instructions that threads can start in one clock."""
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
    each_thread = 12 + 6.5 * len(schedule.block_order) + (10 + 5 * src_row_axes) * schedule.staged
    each_chunk = 8 + 9 * (schedule.tiling.src_run.grain % problem.chunk != 0)
    each_chunk += 6 * schedule.loading.divisions if schedule.staged else 0
    each_item = 5 * dst_row_axes + 16 * skewed + 3 * crossings
    if problem.needs_wide_offsets:
        each_chunk, each_item = each_chunk + 8, each_item + 6
    # The reads of an aligned vector share one swizzle.
    swizzling = (schedule.swizzle is not None) * (3 if skewed or crossings else 0.5)
    each_read = 2.3 + swizzling if schedule.staged else 5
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


class Block(NamedTuple):
    """The average one of a schedule."""

    elements: float
    grid: Sequence[int]
    wavefronts: int
    """Those of a whole tile in shared memory, or 0 if they are not known."""
    read_lines: float
    written_lines: float
    split_stores: float


def order_terms(
    schedule: Schedule, extents: Sequence[int], order: Sequence[tuple[int, int]], waits: float
) -> dict[str, float]:
    """Blocks with little or nothing to do, which take a full one's place for a while.

    The thin last tiles of an axis matter if they come together, with no full ones among them.
    """
    blocks, together, thin = 1, {}, 0.0
    for k, radix in order:
        together[k], blocks = blocks, blocks * radix
    tiles = 1
    for k, count in together.items():
        whole, rest = divmod(extents[k], schedule.tile[k])
        tiles *= whole + (rest > 0)
        if rest and count > schedule.target.multiprocessors:
            thin += max(0.6 * schedule.tile[k] - rest, 0) / extents[k]
    return {"occupancy.thin_tiles": thin * waits, "occupancy.idle": (blocks / tiles - 1) * waits}


def multiprocessor_terms(schedule: Schedule, block: Block, *, is_small: bool) -> dict[str, float]:
    """Each ``instructions`` term is a share of a memcpy's time for which something is busy."""
    problem, target, staged = schedule.problem, schedule.target, schedule.staged
    elements, grid, wavefronts, read_lines, written_lines, _ = block
    block_bytes = elements * (problem.src.itemsize + problem.dst.itemsize)
    edge_items, each = _edge_items(schedule, grid), math.prod(grid) / target.multiprocessors
    transfer = each * block_bytes / target.bytes_per_clock
    rate, resident = each / (_CLOCKS_OF_A_LAUNCH + transfer), schedule.resident_blocks
    accesses = _accesses(schedule, elements, edge_items, wavefronts) if staged else 0
    issue = rate * _instructions(schedule, elements, edge_items) / _ISSUE_SLOTS
    store_passes, under_way = schedule.store_passes, resident * block_bytes
    waits = 1000 * rate / resident
    idle_in_stores = 1 - schedule.stores / schedule.threads / max(store_passes, 1)
    terms = {
        # The more is under way, the less DRAM sees it in order.
        "occupancy.under_way": max(under_way / (256 << 10) - 0.5, 0),
        "occupancy.rows_under_way": under_way / (256 << 10) * math.log2(schedule.rows),
        "occupancy.staged": staged,
        "occupancy.direct": not staged,
        "occupancy.ragged_tiles": 1 - elements / math.prod(schedule.tile),
        "occupancy.starts": max(rate * _CLOCKS_TO_START_A_BLOCK - 0.8, 0),
        "occupancy.issue": max(issue - 1, 0),
        "instructions.l1": rate * accesses,
        "instructions.read_lines": rate * read_lines,
        "instructions.written_lines": rate * written_lines,
        "instructions.warps": rate * schedule.threads / WARP,
        # While a block waits or gathers, only the others can keep reads in flight.
        "instructions.issue_in_turn": issue / resident,
        "instructions.last_pass": rate * accesses / resident * idle_in_stores,
        "instructions.waits": waits,
        "instructions.passes": waits * store_passes,
        "instructions.halo_passes": waits * store_passes * schedule.sector_aligned,
    }
    if not is_small:
        return terms
    latencies = _latencies(schedule, block, accesses, edge_items, transfer)
    return terms | {name: 1000 * size * rate / each for name, size in latencies.items()}


def _latencies(
    schedule: Schedule, block: Block, accesses: float, edge_items: float, transfer: float
) -> dict[str, float]:
    """What a copy of a few waves waits for: one thread's chain, and the busiest multiprocessor.

    Each is in thousands of clocks or in round trips.
    """
    problem, staged, vectors = schedule.problem, schedule.staged, schedule.vectors
    block_bytes = block.elements * (problem.src.itemsize + problem.dst.itemsize)
    each = math.prod(block.grid) / schedule.target.multiprocessors
    busiest, waves = math.ceil(each), each / schedule.resident_blocks
    store_passes = schedule.store_passes
    values, memcpy = store_passes * schedule.width * schedule.rows, _CLOCKS_OF_A_LAUNCH + transfer
    pairs = zip(schedule.tile, problem.extents, strict=True)
    along_run_time_axes = (n for n, extent in pairs if not isinstance(extent, int))
    row_bytes = schedule.tiling.dst_run.length * problem.dst.itemsize
    return {
        "latency.barrier": staged,
        "latency.edges": vectors.has_edges,
        "latency.block": block_bytes / (32 << 10),
        "latency.gather": values / vectors.read_width / 16,
        "latency.values": values / 64,
        "latency.conversions": values * problem.conversion_cost / 100,
        "latency.passes": schedule.passes - 1,
        "latency.store_passes": store_passes - 1,
        "latency.odd_rows": staged and not is_power_of_two(schedule.tiling.chunks_per_row),
        "latency.later_waves": max(waves - 1, 0),
        "latency.last_wave": (math.ceil(waves) - waves) * (waves > 1),
        "latency.l1": busiest * accesses / 1000,
        "latency.read_lines": busiest * block.read_lines / 1000,
        "latency.later_write_lines": busiest * block.written_lines / 1000 * (waves > 1),
        "latency.split_stores": busiest * block.split_stores / 1000,
        "latency.digits": len(schedule.block_order),
        "latency.half_lines": busiest * block.written_lines / 1000 * (row_bytes % 64 != 0),
        "latency.divisions": schedule.divisions * max(waves, 1),
        # At most lengths, the last tile along a run-time axis is partly idle.
        "latency.run_time_edges": math.log2(math.prod(along_run_time_axes)),
        "latency.launches": max(
            each * _CLOCKS_TO_START_A_BLOCK - memcpy + _CLOCKS_BEFORE_A_BLOCK, 0
        )
        / 1000,
        "latency.direct_passes": (store_passes - 1) * (not staged),
        "latency.direct_edges": busiest * edge_items / 1000 * (not staged),
        "latency.second_reads": vectors.has_edges and not staged,
        "latency.idle_stores": store_passes - schedule.stores / schedule.threads,
        "latency.few_blocks": staged / schedule.resident_blocks,
        "latency.edge_passes": math.ceil(
            _edge_items(schedule, [1] * len(block.grid)) / schedule.threads
        ),
    }
