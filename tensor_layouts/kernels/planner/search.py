"""Proposes schedules for a problem, and ranks them with the cost model."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.hardware.targets import LINE_BYTES, SECTOR_BYTES, VECTOR_BYTES, WARP, Target
from tensor_layouts.kernels.ir.index import divisor
from tensor_layouts.kernels.planner.arrangement import arrange, fits_shared
from tensor_layouts.kernels.planner.cost import estimate, is_small, moved_bytes, numbers_of, total
from tensor_layouts.kernels.planner.schedule import Schedule
from tensor_layouts.kernels.planner.tiling import tiling_of
from tensor_layouts.kernels.problem.problem import Canonical

__all__ = ["ADJUSTMENTS", "best_schedule", "narrower", "proposals", "ranked", "with_rows"]

_RUN_BYTES = tuple(1 << bits for bits in range(6, 16))
_TILE_BYTES = range(4 << 10, 36 << 10)
_SMALLEST_TILE_BYTES = 1 << 10
_REGISTER_BYTES = 128
_MOST_THREADS = 512
_GROUP_BYTES = (0, 0), (0, 1024), (2048, 2048), (4096, 4096), (16384, 16384)
_BROADCAST_REUSE = 4
_MOST_TILES = 20
_SHORTLIST = 8
_SLOW = 1.1
"""If the shortlist's best takes so many memcpys' time, every proposal gets a look."""
_MOST_ARRANGED = 6
_NOT_WORTH_TRYING = 0.01

_Tile = tuple[int, ...] | None
"""A tile that the caller insists on."""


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


def _runs(
    problem: Canonical, order: Sequence[int], itemsize: int, lengths: Sequence[int]
) -> set[tuple[int, ...]]:
    """Boxes that take whole axes in ``order``, and part of the next, for runs of many lengths."""
    boxes: set[tuple[int, ...]] = set()
    for run_bytes in lengths:
        box, length = [1] * len(problem.axes), 1
        for k in order:
            extent, fixed = problem.typical_extents[k], isinstance(problem.axes[k].extent, int)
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


def _tile_bytes(problem: Canonical, target: Target) -> range:
    """A small copy gets small tiles, so that every multiprocessor has some."""
    if not is_small(problem, target):
        return _TILE_BYTES
    share = moved_bytes(problem) // 2 // target.multiprocessors
    most = min(max(3 * share // 2, _SMALLEST_TILE_BYTES * 5), _TILE_BYTES.stop)
    return range(max(most // 12, _SMALLEST_TILE_BYTES), most)


def _tiles(problem: Canonical, sizes: range, count: int = _MOST_TILES) -> list[tuple[int, ...]]:
    lengths = (SECTOR_BYTES,) * (sizes.start < 2 * _SMALLEST_TILE_BYTES) + _RUN_BYTES
    along_dst = _runs(problem, range(len(problem.axes)), problem.dst.itemsize, lengths)
    moving = [k for k in problem.src_order if problem.axes[k].src != 0]
    along_src = _runs(problem, moving, problem.src.itemsize, lengths) | {(1,) * len(problem.axes)}
    tiles = sorted({tuple(map(max, a, b)) for a, b in itertools.product(along_dst, along_src)})
    itemsize = (problem.src.itemsize + problem.dst.itemsize) // 2
    small = [tile for tile in tiles if math.prod(tile) * itemsize < sizes.stop]
    worthwhile = [tile for tile in small if math.prod(tile) * itemsize in sizes]
    _, src, dst = numbers_of(problem)

    def lopsidedness(tile: tuple[int, ...]) -> float:
        """Least where both sides' runs are long for the tile's size."""
        return (1 / src.run(tile) + 2 / dst.run(tile)) * math.sqrt(math.prod(tile))

    kept = sorted(worthwhile, key=lopsidedness)[:count] or [
        max(small or [min(tiles, key=math.prod)], key=math.prod)
    ]
    return [_with_broadcast(problem, tile) for tile in sorted(kept)]


def _with_broadcast(problem: Canonical, tile: tuple[int, ...]) -> tuple[int, ...]:
    """Stretched along an axis that repeats the source, so that one read serves several writes."""
    k = problem.src_order[0]
    if problem.fills or problem.axes[k].src != 0 or tile[k] > 1:
        return tile
    return (*tile[:k], min(problem.typical_extents[k], _BROADCAST_REUSE), *tile[k + 1 :])


def _row_group(schedule: Schedule) -> int:
    """The rows that one thread takes must divide this number."""
    problem, k = schedule.problem, schedule.tiling.row_axis
    step = SECTOR_BYTES // problem.dst.itemsize if schedule.sector_aligned else schedule.width
    if k is None or problem.fills or divisor(problem.axes[k].dst) % step:
        return 1
    return math.gcd(schedule.tile[k], divisor(problem.axes[k].extent))


def with_rows(schedule: Schedule) -> Schedule:
    """With the fewest rows for each thread that make its reads widest."""
    group = _row_group(schedule)
    most = _REGISTER_BYTES // (schedule.width * schedule.problem.src.itemsize)
    counts = {math.gcd(group, n) for n in (2, 4, 8, 16)} | {group}
    options = [schedule.rows, *(n for n in sorted(counts) if 1 < n <= most)]
    if len(options) == 1 or schedule.vectors.read_width == schedule.problem.src.widest:
        return schedule
    best = max(options, key=lambda rows: schedule.vectors.with_rows(rows).read_width)
    return schedule if best == schedule.rows else replace(schedule, rows=best)


def _can_stage(schedule: Schedule) -> bool:
    problem = schedule.problem
    if problem.fills or not fits_shared(schedule):
        return False
    whole_chunks = not (
        schedule.tiling.src_run.grain % problem.chunk
        or schedule.tiling.src_run.length % problem.chunk
    )
    return whole_chunks or not problem.src.remaps


def _can_take_halo(problem: Canonical, tile: tuple[int, ...]) -> bool:
    """Whether the tile's edges cut destination rows inside a sector."""
    run, sector = tiling_of(problem, tile, False).dst_run, SECTOR_BYTES // problem.dst.itemsize
    continues = run.length >= sector and tile[run.axes[-1]] != problem.axes[run.axes[-1]].extent
    return bool(run.grain % sector and continues)


def _schedules(problem: Canonical, target: Target, tile: tuple[int, ...]) -> Iterator[Schedule]:
    run = tiling_of(problem, tile, False).dst_run
    width = min(problem.dst.widest, 1 << run.length.bit_length() - 1)
    variants = [(width, False)]
    if run.grain % width:
        variants.append((math.gcd(run.grain, run.length, width), False))
    if _can_take_halo(problem, tile):
        variants.append((width, True))
    # Without shared memory, neighbouring lanes must read near one another.
    strides = [abs(problem.typical(problem.axes[k].src)) for k in run.axes or (0,)]
    are_near = min(strides) * problem.src.itemsize <= SECTOR_BYTES
    # Unless the copy is so small that a barrier costs more than one round of scattered reads.
    is_tiny = is_small(problem, target) and moved_bytes(problem) < target.l2_bytes // 16
    may_scatter = is_tiny and not problem.shows_its_tile
    for width, sector_aligned in variants:
        staged = Schedule(problem, target, tile, True, width, sector_aligned)
        if can_stage := _can_stage(staged):
            yield with_rows(staged)
        if are_near or (may_scatter and not staged.vectors.has_edges) or not can_stage:
            yield from _direct(with_rows(replace(staged, staged=False)))


def _lighter(schedule: Schedule) -> list[Schedule]:
    """And for a small copy, the same with fewer elements for each thread, and so a shorter wait."""
    if not is_small(schedule.problem, schedule.target):
        return [schedule]
    rows, width = schedule.rows, schedule.width
    items = {(width, rows // n) for n in (2, 4, rows) if rows % n == 0}
    # A kernel with run-time sizes also serves larger copies, where more threads cost more.
    if not (schedule.problem.shows_its_tile or schedule.problem.typical_sizes):
        items |= {(width // n, k) for n in (2, 4) if width >= n for k in (rows, 1)}
    lighter = (replace(schedule, width=w, rows=r) for w, r in sorted(items - {(width, rows)}))
    return [schedule, *(_with_passes(s, _passes(s)[0]) for s in lighter)]


def _direct(schedule: Schedule) -> Iterator[Schedule]:
    """A thread overlaps only the reads of one item, so also offer items of several rows."""
    yield schedule
    if schedule.rows == 1 and not schedule.problem.fills:
        yield from (replace(schedule, rows=n) for n in (2, 3, 4) if _row_group(schedule) % n == 0)


def _reads_whole_vectors(schedule: Schedule) -> bool:
    """Whether registers alone move full vectors, along runs that are long on both sides."""
    problem = schedule.problem
    size = problem.src.itemsize
    return (
        not schedule.staged
        and schedule.stores <= _MOST_THREADS
        and schedule.vectors.read_width * size
        == schedule.width * problem.dst.itemsize
        == VECTOR_BYTES
        and problem.axes[0].src == 1
        and (problem.typical_extents[0] * size >= LINE_BYTES or len(problem.axes) == 1)
    )


def _with_passes(schedule: Schedule, passes: int) -> Schedule:
    """With enough threads that each reads global memory about this many times."""
    row = schedule.tiling.chunks_per_row if schedule.staged else 1
    row = row if row <= WARP else 1  # See `Schedule.loading`.
    warps = ceil_div(ceil_div(schedule.loads or schedule.stores, row * passes) * row, WARP)
    threads = min(max(warps, 2) * WARP, _MOST_THREADS)
    return schedule if threads == schedule.threads else replace(schedule, threads=threads)


def _passes(schedule: Schedule) -> Sequence[int]:
    """The reads for each thread that are worth trying, the likeliest first."""
    if not schedule.staged:
        return (1,)
    return (2, 1, 3, 4) if is_small(schedule.problem, schedule.target) else (3, 2, 4, 6)


def _thread_counts(schedule: Schedule) -> list[Schedule]:
    """Those that keep every thread busy while it reads, or else while it writes."""
    reads = sorted(_passes(schedule))
    options = [_with_passes(schedule, n) for n in reads]
    if schedule.staged and schedule.vectors.has_edges:
        counts = {ceil_div(schedule.stores, n * WARP) * WARP for n in range(1, 5)}
        counts -= {each.threads for each in options}
        options += (
            replace(schedule, threads=n)
            for n in sorted(counts)
            if 2 * WARP <= n <= _MOST_THREADS and ceil_div(schedule.loads, n) in reads
        )
    return options


def _grouped(schedule: Schedule, dst_bytes: int, src_bytes: int) -> Schedule:
    """With consecutive blocks covering about this many contiguous bytes of each side."""
    problem, groups = schedule.problem, []
    covered, left = list(schedule.tile), [problem.typical(tiles) for tiles in schedule.tiling.grid]
    for order, length, span in (
        (range(len(covered)), problem.dst.itemsize, dst_bytes),
        (problem.src_order, problem.src.itemsize, src_bytes),
    ):
        for k in order:
            # At a small run-time extent, most of a group's blocks would be idle.
            fixed = isinstance(schedule.tiling.grid[k], int)
            wanted = max(round(span / length / covered[k]), 1) if fixed else 1
            tiles = ceil_div(left[k], max(round(left[k] / wanted), 1))
            if tiles > 1:
                groups.append((k, tiles))
            covered[k], left[k] = covered[k] * tiles, ceil_div(left[k], tiles)
            length *= min(covered[k], problem.typical_extents[k])
            if left[k] > 1:
                break
    return schedule if schedule.groups == (*groups,) else replace(schedule, groups=(*groups,))


def _without_division(schedule: Schedule) -> list[Schedule]:
    """With the run-time counts of tiles last, since a small copy waits for each division by one."""
    problem, grid = schedule.problem, schedule.tiling.grid
    if not (problem.typical_sizes and is_small(problem, schedule.target)):
        return []
    fixed = tuple((k, n) for k, n in enumerate(grid) if isinstance(n, int) and n > 1)
    return [replace(schedule, groups=fixed)]


_total = functools.lru_cache(maxsize=512)(total)


ADJUSTMENTS: tuple[Callable[[Schedule], list[Schedule]], ...] = (
    _lighter,
    _thread_counts,
    lambda s: [
        *(_grouped(s, *spans) if any(spans) or s.groups else s for spans in _GROUP_BYTES),
        *_without_division(s),
    ],
    lambda s: [
        s if size == s.prefetch else replace(s, prefetch=size)
        for size in (0, 128, 256)[: 1 + 2 * s.target.has("cache hints")]
    ],
)
"""The choices that leave the tile alone. Each gives its alternatives to a schedule."""
_STILL_TO_GAIN = 0.2, 0.2, 0.12, 0.02
"""How far a schedule that is behind before each of them has been seen to catch up."""


def proposals(problem: Canonical, target: Target, tile: _Tile = None) -> list[Schedule]:
    """One schedule for each tile and way of moving it, cheapest first."""
    tiles = [tile] if tile else _tiles(problem, _tile_bytes(problem, target))
    schedules = [schedule for tile in tiles for schedule in _schedules(problem, target, tile)]
    schedules = list(filter(_reads_whole_vectors, schedules)) or schedules
    schedules = [_with_passes(s, _passes(s)[0]) for s in schedules]
    return sorted((min([s, *_without_division(s)], key=_total) for s in schedules), key=_total)


def _adjusted(schedules: list[Schedule], *, hopeful: bool) -> list[Schedule]:
    for alternatives, margin in zip(ADJUSTMENTS, _STILL_TO_GAIN, strict=True):
        worst = _total(schedules[0]) + margin if hopeful else math.inf
        kept = (s for s in schedules if _total(s) <= worst)
        schedules = sorted((min(alternatives(s), key=_total) for s in kept), key=_total)
    return schedules


@functools.lru_cache(maxsize=16)
def ranked(
    problem: Canonical, target: Target, tile: _Tile = None, *, hopeful: bool = False
) -> list[Schedule]:
    """The best few proposals, adjusted, cheapest first. Their shared layouts are still plain.

    ``hopeful`` drops those that fall too far behind to win, which saves time.
    """
    proposed = proposals(problem, target, tile)
    best = _adjusted(proposed[:_SHORTLIST], hopeful=hopeful)
    # A tile with short source runs looks hopeless until its blocks are grouped.
    if _total(best[0]) > _SLOW and not is_small(problem, target):
        best = sorted([*best, *_adjusted(proposed[_SHORTLIST:], hopeful=False)], key=_total)
    return best[:_SHORTLIST]


def narrower(schedule: Schedule) -> list[Schedule]:
    """With a half or a quarter of the vector, if it is gathered element by element.

    Lanes that lie 16 rows apart can reach only a quarter of the banks, whatever the pitch.
    """
    if not schedule.staged or schedule.vectors.read_width > 1:
        return []
    widths = (schedule.width // n for n in (2, 4) if schedule.width > n)
    return [with_rows(replace(schedule, width=width)) for width in widths]


def best_schedule(
    problem: Canonical, target: Target, threads: int | None = None, tile: _Tile = None
) -> tuple[Schedule, int]:
    """The cheapest, counting the conflicts that no shared layout removes; and its wavefronts."""
    best = ranked(problem, target, tile, hopeful=True)
    waiting = sorted([*best, *itertools.chain(*map(narrower, best[:2]))], key=_total)
    tried: list[tuple[float, tuple[Schedule, int]]] = []
    for schedule in [*dict.fromkeys(waiting)][:_MOST_ARRANGED]:
        if any(_total(schedule) + _NOT_WORTH_TRYING >= cost for cost, _ in tried):
            break
        arranged, wavefronts = arrange(replace(schedule, threads=threads or schedule.threads))
        tried.append((estimate(arranged, wavefronts=wavefronts).total, (arranged, wavefronts)))
    return min(tried, key=lambda trial: trial[0])[1]
