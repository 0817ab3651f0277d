"""Proposes schedules for a problem, and ranks them with the cost model."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.kernels.banks import MAX_SHARED_BYTES, without_conflicts
from tensor_layouts.kernels.cost import estimate, read_width
from tensor_layouts.kernels.indexing import divisor
from tensor_layouts.kernels.ir import SECTOR_BYTES
from tensor_layouts.kernels.problem import Problem, nominal
from tensor_layouts.kernels.schedule import Schedule

__all__ = ["best_schedule", "ranked", "with_rows"]

_RUN_BYTES = tuple(1 << bits for bits in range(6, 16))
_TILE_BYTES = range(3 << 10, 40 << 10)
_REGISTER_BYTES = 128


def _cuts(extent: int, wanted: int, quantum: int, fixed: bool) -> set[int]:
    """Tile extents near ``wanted``: that itself, and the one that splits the axis most evenly."""
    if quantum > wanted:
        quantum = (
            math.gcd(quantum // 2, 1 << wanted.bit_length() - 1) if quantum <= 2 * wanted else 1
        )
    cuts = {ceil_div(wanted, quantum) * quantum}
    if fixed:
        pieces = max(round(extent / wanted), 1)
        cuts.add(ceil_div(ceil_div(extent, pieces), quantum) * quantum)
        cuts = {min(cut, extent) for cut in cuts}
    return cuts


def _runs(problem: Problem, order: Sequence[int], itemsize: int) -> set[tuple[int, ...]]:
    """Boxes that take whole axes in ``order``, and part of the next, for runs of many lengths."""
    boxes = set()
    for run_bytes in _RUN_BYTES:
        box, length = [1] * len(problem.axes), 1
        for k in order:
            extent, fixed = problem.extents[k], isinstance(problem.axes[k].extent, int)
            wanted = round(run_bytes / itemsize / length)
            if wanted <= 1:
                break
            if extent > wanted or not fixed:
                sector = SECTOR_BYTES // itemsize
                cuts = _cuts(extent, wanted, sector // math.gcd(sector, length), fixed)
                boxes.update((*box[:k], cut, *box[k + 1 :]) for cut in cuts)
                box = []
                break
            box[k], length = extent, length * extent
        if box:
            boxes.add(tuple(box))
    return boxes


def _tiles(problem: Problem) -> list[tuple[int, ...]]:
    along_dst = _runs(problem, range(len(problem.axes)), problem.dst.itemsize)
    moving = [k for k in problem.src_order if problem.axes[k].src != 0]
    along_src = _runs(problem, moving, problem.src.itemsize) | {(1,) * len(problem.axes)}
    tiles = sorted({tuple(map(max, a, b)) for a, b in itertools.product(along_dst, along_src)})
    itemsize = (problem.src.itemsize + problem.dst.itemsize) // 2
    small = [tile for tile in tiles if math.prod(tile) * itemsize < _TILE_BYTES.stop]
    worthwhile = [tile for tile in small if math.prod(tile) * itemsize in _TILE_BYTES]
    return worthwhile or [max(small, key=math.prod)]


def with_rows(schedule: Schedule) -> Schedule:
    """With the fewest rows for each thread that make its reads widest."""
    problem, k = schedule.problem, schedule.row_axis
    if k is None or problem.fills:
        return schedule
    step = SECTOR_BYTES // problem.dst.itemsize if schedule.sector_aligned else schedule.width
    if divisor(problem.axes[k].dst) % step:
        return schedule
    common = math.gcd(schedule.tile[k], divisor(problem.axes[k].extent))
    most = _REGISTER_BYTES // (schedule.width * problem.src.itemsize)
    counts = {math.gcd(common, n) for n in (2, 4, 8, 16)} | {common}
    options = [replace(schedule, rows=n) for n in sorted(counts) if 1 < n <= most]
    return max([schedule, *options], key=read_width)


def _can_stage(schedule: Schedule) -> bool:
    problem = schedule.problem
    if problem.fills or schedule.shared_elements * problem.src.itemsize > MAX_SHARED_BYTES:
        return False
    whole_chunks = not (
        schedule.src_run.grain % problem.chunk or schedule.src_run.length % problem.chunk
    )
    return whole_chunks or not problem.src.outers


def _schedules(problem: Problem, tile: tuple[int, ...]) -> Iterator[Schedule]:
    probe = Schedule(problem, tile, staged=False, width=1)
    run, sector = probe.dst_run, SECTOR_BYTES // problem.dst.itemsize
    width = min(problem.dst.widest, 1 << run.length.bit_length() - 1)
    variants = [(width, False)]
    if run.grain % width:
        variants.append((math.gcd(run.grain, run.length, width), False))
    continues = run.length >= sector and tile[run.axes[-1]] != problem.axes[run.axes[-1]].extent
    if run.grain % sector and continues:
        variants.append((width, True))
    for (width, sector_aligned), staged in itertools.product(variants, (False, True)):
        schedule = Schedule(problem, tile, staged, width, sector_aligned)
        if not staged or _can_stage(schedule):
            yield with_rows(schedule)


def with_passes(schedule: Schedule, passes: int) -> Schedule:
    """With enough threads that each reads about this many times 16 bytes."""
    items = len(schedule.writer) if schedule.staged else len(schedule.reader)
    return replace(schedule, threads=min(max(ceil_div(items, 32 * passes), 2), 32) * 32)


@functools.lru_cache(maxsize=16)
def ranked(problem: Problem) -> list[Schedule]:
    """Every schedule worth considering, cheapest first, before `without_conflicts`."""
    schedules = [schedule for tile in _tiles(problem) for schedule in _schedules(problem, tile)]
    return sorted(schedules, key=lambda schedule: estimate(schedule).total)


def best_schedule(problem: Problem, threads: int | None = None) -> Schedule:
    best = ranked(problem)[0]
    return without_conflicts(replace(best, threads=threads) if threads else best)


def clustered(schedule: Schedule, *spans: tuple[str, int]) -> Schedule:
    """With consecutive blocks covering about this many contiguous bytes of each side in turn."""
    problem, cluster = schedule.problem, []
    covered, left = list(schedule.tile), [nominal(tiles) for tiles in schedule.grid]
    for side, span in spans:
        order = problem.src_order if side == "src" else range(len(covered))
        length = getattr(problem, side).itemsize
        for k in order:
            wanted = max(round(span / length / covered[k]), 1)
            tiles = ceil_div(left[k], max(round(left[k] / wanted), 1))
            if tiles > 1:
                cluster.append((k, tiles))
            covered[k], left[k] = covered[k] * tiles, ceil_div(left[k], tiles)
            length *= min(covered[k], problem.extents[k])
            if left[k] > 1:
                break
    return replace(schedule, cluster=tuple(cluster))
