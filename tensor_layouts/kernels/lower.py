"""From a schedule to statements. Each index comes from one of the schedule's layouts."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from tensor_layouts.core import modes as flat
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.core.strides import E
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.indexing import (
    Value,
    apply,
    bounds,
    coordinates,
    digits,
    divisor,
    dot,
    maximum,
    minimum,
    offset_at,
    offset_steps,
    split_constant,
    variable,
)
from tensor_layouts.kernels.ir import Builder, Condition, less, narrowed
from tensor_layouts.kernels.problem import Side, nominal
from tensor_layouts.kernels.schedule import MOST_HELD, Schedule, item_layout

__all__ = ["block_count", "gather", "lower", "work_items"]

_LONGEST_UNROLL = 16
_MOST_UNROLLED_ELEMENTS = 32
LARGEST_GRID = (1 << 31) - 1


def block_count(schedule: Schedule) -> Value:
    total: Value = 1
    for _, tiles in schedule.block_order:
        total = total * tiles
    return total


@functools.lru_cache(maxsize=8)
def lower(schedules: tuple[Schedule, ...], *, edges: bool = True) -> tuple[ir.Statement, ...]:
    """A kernel's body. Each schedule gets its own range of blocks."""
    code = Builder()
    total = sum(bounds(block_count(schedule))[1] for schedule in schedules)
    block = variable(ir.BLOCK, 0, min(total, LARGEST_GRID) - 1)
    first: Value = 0
    for schedule in schedules:
        count = block_count(schedule)
        before_next = [] if schedule is schedules[-1] else less(block, first + count)
        with code.when(less(first - 1, block) + before_next):
            own = narrowed(block, bounds(first)[0], bounds(first + count)[1] - 1) - first
            with _tile_numbers(code, schedule, code.let("part_block", own, low=0)) as tiles:
                _Tile(code, schedule, tiles).copy(edges)
        first = first + count
    return code.body


@contextlib.contextmanager
def _tile_numbers(code: Builder, schedule: Schedule, block: Value) -> Iterator[list[Value]]:
    """The block's tile along each axis. The last cluster on an axis may have blocks to spare."""
    tiles: list[Value] = [0] * len(schedule.tile)
    steps: list[Value] = [1] * len(tiles)
    order = schedule.block_order
    radices = [code.let(f"tiles{k}", radix) for k, radix in order[:-1]] + [1] * bool(order)
    for (k, radix), digit in zip(order, digits(block, radices), strict=True):
        tiles[k], steps[k] = tiles[k] + digit * steps[k], steps[k] * radix
    exists: Condition = []
    for k, count in enumerate(schedule.grid):
        if steps[k] != count:
            tiles[k] = code.let(f"tile{k}", tiles[k])
            exists += less(tiles[k], count)
            tiles[k] = narrowed(tiles[k], 0, bounds(count)[1] - 1)
    with code.when(exists):
        yield tiles


@contextlib.contextmanager
def work_items(
    code: Builder, count: int, threads: int, *, unroll: bool | int = True
) -> Iterator[Value]:
    """Deal ``count`` items out to the threads, and yield the current one."""
    passes = ceil_div(count, threads)
    with code.loop(
        "pass", passes, unroll=4 if unroll is True and passes > _LONGEST_UNROLL else unroll
    ) as step:
        item = variable(ir.THREAD, 0, threads - 1) + threads * step
        if passes == 1:
            item = code.let("item", item)
        with code.when(less(item, count)):
            yield narrowed(item, 0, count - 1) if passes == 1 else item


def gather(
    code: Builder,
    space: Literal["src", "tile"],
    offsets: Sequence[Value],
    address: Callable[[Value], Value],
    widest: int,
    lead: Value = 0,
) -> list[ir.Element]:
    """Load the elements at ``offsets``, in vectors wherever some are adjacent and aligned."""
    groups: dict[Value, set[int]] = {}
    for base, constant in map(split_constant, offsets):
        groups.setdefault(base, set()).add(constant)
    held: dict[Value, ir.Element] = {}
    registers = 0
    for number, (base, constants) in enumerate(groups.items()):
        named = code.let("at" if len(groups) == 1 else f"at{number}", base)
        for constant in sorted(constants):
            if base + constant in held:
                continue
            count = math.gcd(widest, divisor(base + constant + lead))
            while not constants.issuperset(range(constant, constant + count)):
                count //= 2
            register, registers = f"in{registers}", registers + 1
            code.add(ir.Load(register, space, address(named + constant), count))
            held.update({base + constant + k: (register, k) for k in range(count)})
    return [held[offset] for offset in offsets]


def pointer_lead(side: Side, name: str) -> Value:
    return 0 if side.aligned else variable(name, 0, ir.SECTOR_BYTES // side.itemsize - 1)


class _Tile:
    """The statements for one block's tile. Coordinates count from the corner of its box."""

    def __init__(self, code: Builder, schedule: Schedule, tiles: list[Value]) -> None:
        self.code, self.schedule, self.problem = code, schedule, schedule.problem
        problem, self.rank, self.tiles = self.problem, len(schedule.tile), tiles
        starts, self.firsts, self.limits = [], [], []
        for k, axis in enumerate(problem.axes):
            start = code.let(f"start{k}", tiles[k] * schedule.tile[k] - schedule.halo[k])
            starts.append(start)
            self.firsts.append(code.let(f"first{k}", maximum(-start, 0), opaque=True))
            limit = minimum(axis.extent - start, schedule.box[k]) if schedule.box[k] > 1 else 1
            self.limits.append(code.let(f"limit{k}", limit, low=1, opaque=True))
        self.src_strides = [axis.src for axis in problem.axes]
        self.dst_strides = [axis.dst for axis in problem.axes]
        wide = problem.needs_wide_offsets
        src_corner = 0 if problem.fills else problem.src.origin + dot(starts, self.src_strides)
        self.src_corner = code.let("src_corner", src_corner, wide=wide, opaque=True)
        dst_corner = problem.dst.origin + dot(starts, self.dst_strides)
        self.dst_corner = code.let("dst_corner", dst_corner, wide=wide, opaque=True)
        self.src_lead = pointer_lead(problem.src, ir.SRC_LEAD)
        self.dst_lead = 0 if problem.dst.outers else pointer_lead(problem.dst, ir.DST_LEAD)

    def copy(self, edges: bool) -> None:
        if self.schedule.staged:
            self._stage()
        if self.schedule.vectors_per_row:
            self._store_vectors()
        if edges and self.schedule.has_edges:
            self._store_edges()

    def _shared_address(self, offset: Value) -> Value:
        return offset if self.schedule.swizzle is None else apply(self.schedule.swizzle, offset)

    @functools.cached_property
    def _shared_corner(self) -> Value:
        skew = (self.src_corner + self.src_lead) % self.problem.chunk
        return self.code.let("tile_corner", skew + self.schedule.shared_origin, opaque=True)

    @functools.cached_property
    def _shared_strides(self) -> list[Value]:
        strides = enumerate(self.schedule.shared_strides)
        return [self.code.let(f"pitch{k}", stride) for k, stride in strides]

    @contextlib.contextmanager
    def _rows(
        self, items: Layout, *, unroll: bool | int = True, unread: bool = False
    ) -> Iterator[tuple[list[Value], Value]]:
        """For each work item in a row that exists: the row's coordinate, and the place in it."""
        code, schedule = self.code, self.schedule
        count = schedule.loads if unread else len(items)
        with work_items(code, count, schedule.threads, unroll=unroll) as item:
            if unread:
                skipped = schedule.unread * schedule.chunks_per_row
                kept = schedule.feeding_rows * schedule.chunks_per_row - skipped
                earlier = 0 if count <= kept else item // kept
                item = code.let("kept_item", item + skipped * (earlier + 1))
            *row, place = coordinates(items, item, self.rank + 1)
            row = [code.let(f"c{k}", coordinate) for k, coordinate in enumerate(row)]
            inside: Condition = []
            for k, coordinate in enumerate(row):
                if coordinate != 0:
                    inside += less(self.firsts[k] - 1, coordinate)
                    inside += less(coordinate, self.limits[k])
            with code.when(inside):
                yield row, place

    def _stage(self) -> None:
        code, schedule, chunk = self.code, self.schedule, self.problem.chunk
        begin, end = self._reach(schedule.src_run.axes)
        begin = code.let("run_begin", begin, opaque=True)
        end = code.let("run_end", end, opaque=True)
        corner, _ = self._shared_corner, self._shared_strides
        steps = (
            d
            for k, d in enumerate(self.src_strides)
            if k not in schedule.src_run.axes and schedule.box[k] > 1
        )
        exact = not math.gcd(*map(divisor, (corner + begin, end - begin, *steps))) % chunk
        low, high = self.problem.src_span()
        ragged_ends = any((self.src_lead + edge) % chunk != 0 for edge in (low, high + 1))
        overhangs = ragged_ends and not (exact or self.problem.src.outers)
        held = schedule.passes <= MOST_HELD
        code.add(ir.Comment("Copy the aligned chunks that cover each source row to shared memory."))
        with self._chunks(begin, end, unroll=True) as (shared, source):
            whole = less(low - 1, source) + less(source, high + 2 - chunk)
            with code.when(whole if overhangs else []):
                offsets = self._shared_address(shared), self.problem.src.address(source)
                code.add(ir.Stage(*offsets, chunk, held))
        if overhangs:
            self._stage_overhang(begin, end)
        code.add(ir.Barrier())

    def _stage_overhang(self, begin: Value, end: Value) -> None:
        code, chunk = self.code, self.problem.chunk
        low, high = self.problem.src_span()
        first, last = (self.src_corner + reach for reach in self._reach(range(self.rank)))
        code.add(
            ir.Comment("The array's first and last chunk may overhang it: copy what is inside.")
        )
        with (
            code.when(less(minimum(first - low, high + 1 - last), chunk)),
            self._chunks(begin, end, unroll=False) as (shared, source),
            code.when(less(minimum(source - low, high + 1 - chunk - source), 0)),
            code.loop("k", chunk, unroll=False) as k,
            code.when(less(low - 1, source + k) + less(source + k, high + 1)),
        ):
            code.add(ir.Stage(self._shared_address(shared) + k, source + k, 1))

    def _reach(self, axes: Iterable[int]) -> tuple[Value, Value]:
        """The half-open range of source offsets, from the corner, that these axes span."""
        begin: Value = 0
        end: Value = 1
        for k in axes:
            stride = self.src_strides[k]
            near, far = self.firsts[k] * stride, (self.limits[k] - 1) * stride
            near, far = (far, near) if nominal(stride) < 0 else (near, far)
            begin, end = begin + near, end + far
        return begin, end

    @contextlib.contextmanager
    def _chunks(self, begin: Value, end: Value, *, unroll: bool) -> Iterator[tuple[Value, Value]]:
        """For each chunk that meets a source run: its shared and its source offset."""
        code, chunk = self.code, self.problem.chunk
        rows = self._rows(self.schedule.writer, unroll=unroll, unread=self.schedule.unread > 0)
        with rows as (row, number):
            shared_row = code.let("tile_row", self._shared_corner + dot(row, self._shared_strides))
            along = code.let("along", begin - (shared_row + begin) % chunk + number * chunk)
            with code.when(less(along, end)):
                source = code.let("from", self.src_corner + dot(row, self.src_strides) + along)
                yield code.let("to", shared_row + along, low=0), source

    @functools.cached_property
    def _run_bounds(self) -> tuple[Value, Value]:
        """The positions along a destination row that lie inside the array."""
        axes, step = self.schedule.dst_run.axes, self.schedule.run_step
        return (self.firsts[axes[-1]] * step, self.limits[axes[-1]] * step) if axes else (0, 1)

    def _rounded_down(self, position: Value, dst_row: Value, grain: int) -> Value:
        """The last position up to this one whose address is a multiple of ``grain``."""
        return position - (self.dst_lead + dst_row + position) % grain

    def _vector(self, dst_row: Value, number: Value) -> tuple[Value, Condition]:
        """Where one of a row's vectors starts, and whether it is this tile's to write."""
        schedule, width, grain = self.schedule, self.schedule.width, self.schedule.store_grain
        begin, end = self._run_bounds
        # Counted by the vector, a row starts at its first whole one; by the sector, before that.
        start = width - 1 if grain == width else sum(schedule.halo) * schedule.run_step
        first = self._rounded_down(start, dst_row, grain)
        position = self.code.let("position", first + number * width, opaque=True)
        piece = position - number * width % schedule.edge_grain
        return position, less(begin - 1, piece) + less(piece, end + 1 - schedule.edge_grain)

    def _store_vectors(self) -> None:
        code, schedule, width = self.code, self.schedule, self.schedule.width
        _, end = self._run_bounds
        code.add(ir.Comment(f"Gather and store aligned vectors of {width}."))
        # Unrolling long gathers further would only cost time in the compiler.
        gathered = schedule.stores * width * schedule.rows // schedule.threads
        unroll = gathered <= _MOST_UNROLLED_ELEMENTS or (2 if width * schedule.rows < 8 else False)
        with self._rows(schedule.reader, unroll=unroll) as (row, number):
            dst_row = code.let("dst_row", self.dst_corner + dot(row, self.dst_strides))
            position, owned = self._vector(dst_row, number)
            with code.when(owned):
                position = narrowed(position, 0, bounds(end)[1] - width)
                self._move(row, dst_row, position, width, schedule.rows)

    def _store_edges(self) -> None:
        """Neighbouring lanes write the single elements before and after a row's vectors."""
        code, schedule, grain = self.code, self.schedule, self.schedule.edge_grain
        begin, end = self._run_bounds
        axis, skewed = schedule.dst_run.axes[-1], schedule.dst_run.grain % grain
        items = item_layout([(grain, E(self.rank)), *schedule.dst_rows])
        tile, count = self.tiles[axis], schedule.grid[axis]
        is_first, is_last = less(tile, 1), less(count - 2, tile)
        passes: list[tuple[bool, Condition]] = [(False, is_last)]
        if skewed:
            at_ends = schedule.sector_aligned
            passes = [(True, is_first if at_ends else []), (False, is_last if at_ends else [])]
        for head, needed in passes:
            code.add(ir.Comment(f"Store what {'precedes' if head else 'follows'} a row's vectors."))
            with code.when(needed), self._rows(items, unroll=False) as (row, lane):
                dst_row = code.let("dst_row", self.dst_corner + dot(row, self.dst_strides))
                aligned = code.let("aligned", self._rounded_down(begin + grain - 1, dst_row, grain))
                start = begin if head else self._rounded_down(end, dst_row, grain)
                position = code.let("position", start + lane)
                inside = less(position, aligned) if head else less(aligned - 1, position)
                with code.when(inside + less(position, end)):
                    self._move(row, dst_row, narrowed(position, 0, bounds(end)[1] - 1), 1, 1)

    def _move(
        self, row: list[Value], dst_row: Value, position: Value, width: int, rows: int
    ) -> None:
        """Write ``width`` elements from ``position`` on, in this row and the next ones."""
        schedule, problem = self.schedule, self.problem
        axis = schedule.row_axis or 0
        elements: Sequence[ir.Element | None] = [None] * (width * rows)
        if not problem.fills:
            staged = schedule.staged
            strides = self._shared_strides if staged else self.src_strides
            corner = (self._shared_corner if staged else self.src_corner) + dot(row, strides)
            along = flat.coalesce_open(
                [(schedule.box[k], strides[k]) for k in schedule.dst_run.axes]
            )
            start = corner + offset_at(along, position)
            named = functools.partial(self.code.let, opaque=True)
            steps = offset_steps(along, position, width, named)
            if not all(isinstance(step, int) for step in steps):
                start = named("vector_start", start)
            offsets = [start + step + k * strides[axis] for k in range(rows) for step in steps]
            if staged:
                elements = gather(self.code, "tile", offsets, self._shared_address, problem.chunk)
            else:
                source = problem.src
                elements = gather(
                    self.code, "src", offsets, source.address, source.widest, self.src_lead
                )
        for step in range(rows):
            offset = problem.dst.address(dst_row + position + step * self.dst_strides[axis])
            self.code.add(ir.Store(offset, tuple(elements[step * width : (step + 1) * width])))
