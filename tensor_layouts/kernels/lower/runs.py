"""A tile whose routes have runs: vectors are placed by address, whatever a row's alignment.

Staging copies the aligned chunks that cover each source row. The shared pitches are congruent
to the source strides modulo a chunk, so misaligned rows stay misaligned there, and the shared
layout stays affine. Then each thread gathers whole, aligned vectors of the destination.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tensor_layouts.core import modes as flat
from tensor_layouts.core.composed import ComposedLayout, innermost
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import log2
from tensor_layouts.kernels.ir.index import (
    Condition,
    Value,
    bounds,
    divisor,
    dot,
    less,
    maximum,
    minimum,
    narrowed,
)
from tensor_layouts.kernels.ir.layouts import apply, coordinates, offset_at, offset_steps
from tensor_layouts.kernels.ir.program import Call
from tensor_layouts.kernels.ir.symbols import typical
from tensor_layouts.kernels.lower.context import Context
from tensor_layouts.kernels.lower.fragments import Held, gather
from tensor_layouts.kernels.lower.held import HeldChunks
from tensor_layouts.kernels.plan.blueprint import Part
from tensor_layouts.kernels.plan.routes import Route, dealt
from tensor_layouts.kernels.problem.operands import Strided
from tensor_layouts.kernels.problem.problem import Canonical

__all__ = ["RunTile"]

_MOST_UNROLLED_ELEMENTS = 32
_MOST_UNROLLED_EDGES = 8


def _loose_pieces(begin: Value, end: Value, chunk: int) -> Iterator[tuple[Value, int, Condition]]:
    """The fewest aligned pieces that cover what a range has outside whole chunks.

    Each comes as its start, its size, and the test of whether it is one of them.
    """
    for size in (1 << bits for bits in range(log2(chunk))):
        first, last = (begin + size - 1) // size, end // size
        for number, spare in ((first, first % 2), (last - 1, last % 2)):
            if bounds(spare)[1] and bounds(last - first)[1] > 0:
                yield number * size, size, less(0, spare) + less(first, last)


class RunTile:
    """The statements for one block. Coordinates count from the corner of its tile and halo."""

    def __init__(self, context: Context, part: Part, numbers: Sequence[Value]) -> None:
        assert isinstance(part.problem, Canonical)
        self.context, self.code, self.part, self.numbers = context, context.code, part, numbers
        self.problem, (self.route,), code = part.problem, part.stores, context.code
        assert self.route.run is not None
        self.run_axes, self.halo = self.route.run.axes, self.route.origin.halo
        self.run_step = math.prod(part.tile[: max(len(self.run_axes) - 1, 0)])
        self.box = tuple(map(sum, zip(part.tile, self.halo, strict=True)))
        self.starts, self.firsts, self.limits = [], [], []
        code.comment("The tile's corner, and how much of the tile lies inside the arrays.")
        for k, extent in enumerate(self.route.predicate.extents):
            note = f"A halo of {self.halo[k]} lets rows be cut at sectors." * bool(self.halo[k])
            start = code.let(f"start{k}", numbers[k] * part.tile[k] - self.halo[k], note=note)
            self.starts.append(start)
            self.firsts.append(code.let(f"first{k}", maximum(-start, 0), opaque=True))
            limit = minimum(extent - start, self.box[k]) if self.box[k] > 1 else 1
            self.limits.append(code.let(f"limit{k}", limit, low=1, opaque=True))
        self.corners = {
            operand.name: self._corner(operand)
            for operand in self.problem.operands
            if isinstance(operand, Strided)
        }
        self.dst = self.problem.dst
        self.dst_lead = 0 if self.dst.remaps else context.lead(self.dst)

    def _corner(self, operand: Strided) -> Value:
        corner = operand.origin + dot(self.starts, operand.strides)
        wide = self.problem.needs_wide_offsets
        return self.code.let(f"{operand.name}_corner", corner, wide=wide, opaque=True)

    def copy(self) -> None:
        if self.part.staging:
            self._stage(self.part.staging)
        items, edge = self.route.predicate.items, self.route.predicate.edge
        # L2 is slow to merge edges. With no tile, the vectors' reads would wait behind them.
        edges_first = self.context.plan.hints.quick_edges and self.part.staging
        if edge and edges_first:
            self._store_edges()
        if items:
            self._store_vectors()
        if edge and not edges_first:
            self._store_edges()

    @contextlib.contextmanager
    def _rows(
        self, route: Route, *, unroll: bool | int = True, predicated: bool = False
    ) -> Iterator[tuple[list[list[Value]], Value, Value]]:
        """For each item in rows that exist: their coordinates, the place in them, and the step."""
        code, rank = self.code, len(self.box)
        assert route.run is not None
        with self.context.items(
            route.predicate.items, route.threads, unroll=unroll, predicated=predicated
        ) as (thread, step):
            values = (step * route.batch + k * route.span for k in range(route.rows))
            found = [coordinates(code, route.tv, route.frame, (thread, v)) for v in values]
            place = found[0][route.run.mode]
            first = [0 if k in route.run.axes else c for k, c in enumerate(found[0][:rank])]
            named = [code.let(f"c{k}", coordinate) for k, coordinate in enumerate(first)]
            inside: Condition = []
            for k, coordinate in enumerate(named):
                if coordinate != 0:
                    inside += less(self.firsts[k] - 1, coordinate)
                    inside += less(coordinate, self.limits[k])
            rows = [
                [n + c - d for n, c, d in zip(named, row, found[0], strict=False)] for row in found
            ]
            with code.when(inside, predicated=predicated):
                yield rows, place, step

    def _shared_address(self, offset: Value) -> Value:
        assert self.part.staging is not None
        shared = self.part.staging.shared
        if not isinstance(shared, ComposedLayout):
            return offset
        # A layout takes no negative index. No offset in use is one, but loose bounds may allow it.
        is_layout = isinstance(shared.outer, Layout)
        return apply(self.code, shared.outer, maximum(offset, 0) if is_layout else offset)

    @functools.cached_property
    def _shared_corner(self) -> Value:
        assert self.part.staging is not None
        origin, src = self.part.staging.origin, self.problem.src
        skew = (self.corners[src.name] + self.context.lead(src)) % origin.grain
        note = "The tile keeps the source's place in a chunk."
        return self.code.let("tile_corner", skew + origin.shared, opaque=True, note=note)

    @functools.cached_property
    def _shared_strides(self) -> list[Value]:
        assert self.part.staging is not None
        modes, drift = innermost(self.part.staging.shared)._modes, self.part.staging.origin.drift
        strides = (stride + more for (_, stride), more in zip(modes, drift, strict=True))
        return [self.code.let(f"pitch{k}", stride) for k, stride in enumerate(strides)]

    def _stage(self, route: Route) -> None:
        assert route.run is not None
        code, chunk, src = self.code, route.vector, self.problem.src
        begin, end = self._reach(route.run.axes)
        begin = code.let("run_begin", begin, opaque=True)
        end = code.let("run_end", end, opaque=True)
        corner, _ = self._shared_corner, self._shared_strides
        steps = (
            d for k, d in enumerate(src.strides) if k not in route.run.axes and self.box[k] > 1
        )
        exact = not math.gcd(*map(divisor, (corner + begin, end - begin, *steps))) % chunk
        low, high = self.problem.src_span()
        lead = self.context.lead(src)
        ragged_ends = any((lead + edge) % chunk != 0 for edge in (low, high + 1))
        overhangs = ragged_ends and not (exact or src.remaps)
        code.comment(f"Copy the aligned chunks of {chunk} that cover each source row to the tile.")
        predicated = route.held and self.context.plan.hints.predicated_reads
        held = HeldChunks(self.context, route) if route.held else None
        with self._chunks(route, begin, end, predicated=predicated) as (shared, source, step):
            whole = less(low - 1, source) + less(source, high + 2 - chunk)
            with code.when(whole if overhangs else [], predicated=predicated):
                shared, source = self._shared_address(shared), src.remapped(code, source)
                if held:
                    held.read(step, shared, source)
                else:
                    self.context.stage(route, shared, source, chunk)
        # The overhang's reads share the chunks' wait, unless run-time sizes leave no registers.
        is_early = self.context.plan.hints.quick_edges and not self.problem.typical_sizes
        if overhangs and is_early:
            self._stage_overhang(route, begin, end)
        if held:
            held.store(predicated=predicated)
        if overhangs and not is_early:
            self._stage_overhang(route, begin, end)
        self.context.finish_staging()

    def _stage_overhang(self, route: Route, begin: Value, end: Value) -> None:
        code, chunk, corner = self.code, route.vector, self.corners[route.operand.name]
        low, high = self.problem.src_span()
        first, last = (corner + reach for reach in self._reach(range(len(self.box))))
        code.comment("The array's first and last chunk may overhang it: copy what is inside.")
        with (
            code.when(less(minimum(first - low, high + 1 - last), chunk)),
            self._chunks(route, begin, end, unroll=False) as (shared, source, _),
            code.when(less(minimum(source - low, high + 1 - chunk - source), 0)),
        ):
            place, lead = self._shared_address(shared), self.context.lead(route.operand)
            ends = code.let("array_begin", low + lead), code.let("array_end", high + 1 + lead)
            for start, size, exists in _loose_pieces(*ends, chunk):
                at = code.let("piece", start - lead)
                with code.when(exists + less(source - 1, at) + less(at, source + chunk)):
                    self.context.stage(route, place + start % chunk, at, size)

    def _reach(self, axes: Iterable[int]) -> tuple[Value, Value]:
        """The half-open range of source offsets, from the corner, that these axes span."""
        begin: Value = 0
        end: Value = 1
        for k in axes:
            stride = self.problem.src.strides[k]
            near, far = self.firsts[k] * stride, (self.limits[k] - 1) * stride
            near, far = (far, near) if typical(stride) < 0 else (near, far)
            begin, end = begin + near, end + far
        return begin, end

    @contextlib.contextmanager
    def _chunks(
        self,
        route: Route,
        begin: Value,
        end: Value,
        *,
        unroll: bool = True,
        predicated: bool = False,
    ) -> Iterator[tuple[Value, Value, Value]]:
        """For each chunk that meets a source run: its shared and source offsets, and the step."""
        code, src = self.code, self.problem.src
        with self._rows(route, unroll=unroll, predicated=predicated) as ((row,), place, step):
            shared_row = code.let("tile_row", self._shared_corner + dot(row, self._shared_strides))
            along = code.let("along", begin - (shared_row + begin) % route.origin.grain + place)
            with code.when(less(along, end), predicated=predicated):
                source = code.let("from", self.corners[src.name] + dot(row, src.strides) + along)
                yield code.let("to", shared_row + along, low=0), source, step

    @functools.cached_property
    def _run_bounds(self) -> tuple[Value, Value]:
        """The positions along a destination row that lie inside the array."""
        if not self.run_axes:
            return 0, 1
        axis = self.run_axes[-1]
        return self.firsts[axis] * self.run_step, self.limits[axis] * self.run_step

    def _dst_row(self, row: Sequence[Value]) -> Value:
        return self.code.let("dst_row", self.corners[self.dst.name] + dot(row, self.dst.strides))

    def _rounded_down(self, position: Value, dst_row: Value, grain: int) -> Value:
        """The last position up to this one whose address is a multiple of ``grain``."""
        return position - (self.dst_lead + dst_row + position) % grain

    def _store_vectors(self) -> None:
        code, route = self.code, self.route
        width, grain, edge = route.vector, route.origin.grain, route.predicate.edge or route.vector
        begin, end = self._run_bounds
        code.comment(f"Gather and store aligned vectors of {width}.")
        # Unrolling long gathers further would only cost time in the compiler.
        gathered = route.predicate.items * route.batch // route.threads
        unroll = gathered <= _MOST_UNROLLED_ELEMENTS or (2 if route.batch < 8 else False)
        # With more steps or with edges, what it keeps in registers costs more than it saves.
        predicated = self.context.plan.hints.predicated_writes
        predicated &= route.steps == 1 and not route.predicate.edge
        with self._rows(route, unroll=unroll, predicated=predicated) as (rows, place, _):
            dst_row = self._dst_row(rows[0])
            # By the vector, a row starts at its first whole one; by the sector, before that.
            start = width - 1 if grain == width else sum(self.halo) * self.run_step
            first = self._rounded_down(start, dst_row, grain)
            note = f"Counted from a multiple of {grain} elements in memory." * (first != 0)
            position = code.let("position", first + place, opaque=True, note=note)
            piece = position - place % edge
            inside = less(begin - 1, piece) + less(piece, end + 1 - edge)
            if not predicated:
                position = narrowed(position, 0, bounds(end)[1] - width)
            with code.when(inside, predicated=predicated):
                self._move(rows, dst_row, position, width)

    def _store_edges(self) -> None:
        """Neighbouring lanes write the single elements before and after a row's vectors."""
        code, route, grain = self.code, self.route, self.route.predicate.edge
        begin, end = self._run_bounds
        frame = (grain, *(1 for _ in self.run_axes[1:]), *self.part.tile[len(self.run_axes) :])
        count = math.prod(frame)
        singles = replace(
            route,
            tv=dealt(Layout(frame), 1, count, route.threads),
            frame=frame,
            predicate=route.predicate._replace(items=count),
            span=1,
            rows=1,
        )
        tile, tiles = self.numbers[self.run_axes[-1]], self.part.grid[self.run_axes[-1]]
        is_first, is_last = less(tile, 1), less(tiles - 2, tile)
        passes: list[tuple[bool, Condition]] = [(False, is_last)]
        if route.predicate.heads:
            at_ends = any(self.halo)
            passes = [(True, is_first if at_ends else []), (False, is_last if at_ends else [])]
        quick = self.context.plan.hints.quick_edges and singles.steps <= _MOST_UNROLLED_EDGES
        for head, needed in passes:
            code.comment(f"Store what {'precedes' if head else 'follows'} a row's vectors.")
            with (
                code.when(needed),
                self._rows(singles, unroll=quick, predicated=quick) as (rows, lane, _),
            ):
                dst_row = self._dst_row(rows[0])
                aligned = code.let("aligned", self._rounded_down(begin + grain - 1, dst_row, grain))
                start = begin if head else self._rounded_down(end, dst_row, grain)
                position = code.let("position", start + lane)
                inside = less(position, aligned) if head else less(aligned - 1, position)
                with code.when(inside + less(position, end), predicated=quick):
                    position = position if quick else narrowed(position, 0, bounds(end)[1] - 1)
                    self._move(rows, dst_row, position, 1)

    def _move(self, rows: list[list[Value]], dst_row: Value, position: Value, width: int) -> None:
        """Write ``width`` elements from ``position`` on, in each of some rows."""
        problem = self.problem
        elements = [] if problem.fills else self._gathered(problem.src, rows, position, width)
        for k, row in enumerate(rows):
            below = dot(map(operator.sub, row, rows[0]), self.dst.strides)
            offset = self.dst.remapped(self.code, dst_row + position + below)
            if problem.fills:
                self.context.fill(self.dst, offset, width)
            else:
                self.context.write(self.dst, offset, elements[k * width : (k + 1) * width])

    def _gathered(
        self, source: Strided, rows: list[list[Value]], position: Value, width: int
    ) -> list[Held]:
        code, staging = self.code, self.part.staging
        staged = staging is not None and source == staging.operand
        strides = self._shared_strides if staged else source.strides
        corner = self._shared_corner if staged else self.corners[source.name]
        along = flat.coalesce_open([(self.box[k], strides[k]) for k in self.run_axes])
        start = corner + dot(rows[0], strides) + offset_at(along, position)
        steps = offset_steps(code, along, position, width)
        if not all(isinstance(step, int) for step in steps):
            start = code.let("vector_start", start, opaque=True)
        below = [dot(map(operator.sub, row, rows[0]), strides) for row in rows]
        offsets = [start + step + down for down in below for step in steps]

        def read(offset: Value, count: int) -> Call:
            if staged:
                return self.context.read_tile(self._shared_address(offset), count)
            return self.context.read(source, source.remapped(code, offset), count)

        if staging and staged:
            # A swizzle needs to see which bits an offset leaves at zero, and a name hides that.
            named = not isinstance(staging.shared, ComposedLayout)
            return gather(code, offsets, read, source.bits, staging.vector, named=named)
        return gather(code, offsets, read, source.bits, source.widest, self.context.lead(source))
