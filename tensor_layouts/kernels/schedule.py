"""A schedule: the planner's few choices, and the layouts that follow from them.

A block copies one tile, a box over the problem's axes. On each side the tile is a set of
*rows*, and a row is one *run* of contiguous memory, which may span several axes.

A *staged* schedule first copies the aligned chunks that cover each source run to shared memory.
Its row pitches are congruent to the source strides modulo a chunk, so misaligned rows stay
misaligned there and the shared layout stays affine. Then, staged or not, each thread gathers
whole, aligned destination vectors, from shared memory or straight from the source.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensor_layouts.algebra.compose import compose
from tensor_layouts.core.composed import LayoutExpr
from tensor_layouts.core.layout import Layout, from_modes
from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.core.strides import BASIS, E
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.kernels.indexing import Value, bounds, divisor, offset_at
from tensor_layouts.kernels.ir import SECTOR_BYTES, WARP
from tensor_layouts.kernels.problem import Problem, nominal

__all__ = ["Run", "Schedule", "item_layout"]

BANK_ROW_BYTES = 128
WIDEST_GRAIN_BYTES = 256
_LONG_ROW_BYTES = 512
MOST_HELD = 8
"""Chunks that a thread keeps in registers. With more, it uses cp.async."""
_OF_THE_TILE = {
    *("dst_run", "run_step", "halo", "feeding", "unread", "box", "grid", "src_run", "reach_back"),
    *("chunks_per_row", "_shared_shape", "row_axis"),
}
_OF_THE_ITEMS = _OF_THE_TILE | {"loads", "stores", "vectors_per_row", "read_width", "has_edges"}


class Run(NamedTuple):
    """The contiguous part of a tile on one side."""

    axes: tuple[int, ...]
    length: int
    """Elements from its first to its last, gaps included."""
    grain: int
    """Every row of every tile starts at a multiple of this many elements (256 bytes at most)."""


@dataclass(frozen=True)
class Schedule:
    """How the blocks and threads of a kernel share one `Problem`."""

    problem: Problem
    tile: tuple[int, ...]
    staged: bool
    width: int
    """Elements in one store."""
    sector_aligned: bool = False
    """Move each row's tile edges back to a sector boundary, and read a halo to cover that."""
    rows: int = 1
    """Rows that one thread takes together, so that it can read along the source's fast axis."""
    threads: int = 256
    prefetch: int = 0
    """Bytes that each read brings into L2, for the next tile along the source."""
    lanes: int | None = None
    """Neighbouring lanes that write one row; None for as many as it has vectors."""
    across: tuple[int, int] | None = None
    """(axis, step) from one row of a warp to its next; None for neighbours on `row_axis`."""
    padding: int = 0
    """Chunks added to the pitch of the shared rows."""
    swizzle: Swizzle | Layout | None = None
    cluster: tuple[tuple[int, int], ...] = ()
    """(axis, tiles) of a group that gets consecutive blocks. Groups go in destination order."""

    def varied(self, **choices: Any) -> Schedule:
        """With other choices. It keeps what has been worked out about the tile, if that stays."""
        other = replace(self, **choices)
        if choices.keys().isdisjoint(("problem", "tile", "sector_aligned", "padding")):
            kept = (
                _OF_THE_ITEMS
                if choices.keys().isdisjoint(("staged", "width", "rows"))
                else _OF_THE_TILE
            )
            vars(other).update({name: vars(self)[name] for name in kept & vars(self).keys()})
        return other

    def _grain(self, side: int, run: tuple[int, ...]) -> int:
        buffer = self.problem.src if side == 1 else self.problem.dst
        if not (buffer.aligned or buffer.outers):
            return 1
        grain = math.gcd(WIDEST_GRAIN_BYTES // buffer.itemsize, divisor(buffer.origin))
        for k, axis in enumerate(self.problem.axes):
            if k not in run:
                grain = math.gcd(grain, divisor(axis[side]))
            elif self.tile[k] != axis.extent:
                grain = math.gcd(grain, self.tile[k] * divisor(axis[side]))
        return grain

    @functools.cached_property
    def dst_run(self) -> Run:
        problem = self.problem

        def lines_are_whole(length: int) -> bool:
            # Then the source's fast axis is better left to count rows, which threads can pair.
            line = BANK_ROW_BYTES // problem.dst.itemsize
            sector = SECTOR_BYTES // problem.dst.itemsize
            return length >= line and self._grain(2, tuple(range(count))) % sector == 0

        count, length = 0, 1
        for axis, extent in zip(problem.axes, self.tile, strict=True):
            if axis.dst != length or (count == problem.src_order[0] and lines_are_whole(length)):
                break
            count, length = count + 1, length * extent
            if extent != axis.extent:
                break
        axes = tuple(range(count))
        return Run(axes, length, self._grain(2, axes))

    @functools.cached_property
    def run_step(self) -> int:
        """Elements of the destination run for each step along its last axis."""
        return math.prod(self.tile[: max(len(self.dst_run.axes) - 1, 0)])

    @functools.cached_property
    def halo(self) -> tuple[int, ...]:
        """For each axis, the steps before a tile's start that it also reads."""
        steps = [0] * len(self.tile)
        if self.sector_aligned:
            steps[self.dst_run.axes[-1]] = ceil_div(self._halo_elements, self.run_step)
        return tuple(steps)

    @property
    def _halo_elements(self) -> int:
        return SECTOR_BYTES // self.problem.dst.itemsize - self.dst_run.grain

    @functools.cached_property
    def feeding(self) -> tuple[int, ...]:
        """The axes that count the source rows from which one destination row is gathered."""
        return tuple(k for k in self.dst_run.axes if k not in self.src_run.axes)

    @functools.cached_property
    def unread(self) -> int:
        """How many of the first of those rows lie in a part of the halo that is not needed."""
        if not self.sector_aligned:
            return 0
        run = self.dst_run.axes
        modes, rows = [], 1
        for k in run:
            modes.append((self.box[k], rows * (k in self.feeding)))
            rows *= self.box[k] if k in self.feeding else 1
        # From the first needed position on, the row number falls only where a source run steps.
        first = sum(self.halo) * self.run_step - self._halo_elements
        units = {1, *(math.prod(self.box[:k]) for k in run if k not in self.feeding)}
        return min(bounds(offset_at(modes, ceil_div(first, n) * n))[0] for n in units)

    @property
    def feeding_rows(self) -> int:
        return math.prod(self.box[k] for k in self.feeding)

    @functools.cached_property
    def box(self) -> tuple[int, ...]:
        """The tile with its halo."""
        return tuple(map(sum, zip(self.tile, self.halo, strict=True)))

    @functools.cached_property
    def grid(self) -> tuple[Value, ...]:
        """The number of tiles along each axis."""
        return tuple(
            (axis.extent + (extent - 1)) // extent
            for axis, extent in zip(self.problem.axes, self.tile, strict=True)
        )

    @functools.cached_property
    def block_order(self) -> list[tuple[int, Value]]:
        """The digits of a block's number, fastest first, as (axis, radix)."""
        groups = list(self.grid)
        for k, tiles in self.cluster:
            groups[k] = (groups[k] + (tiles - 1)) // tiles
        return [digit for digit in (*self.cluster, *enumerate(groups)) if digit[1] != 1]

    @functools.cached_property
    def src_run(self) -> Run:
        problem = self.problem
        # A gap of under a sector is fetched from memory in any case.
        gap = 0 if problem.src.outers else SECTOR_BYTES // problem.src.itemsize - 1
        axes, length = [], 1
        for k in problem.src_order:
            extent, stride, _ = problem.axes[k]
            if not isinstance(stride, int) or abs(stride) > length + gap:
                break
            # A halo along the run would double every row, for the sake of the last few.
            if self.halo[k] and self.tile[k] == 1 and self.run_step > 2 * self._halo_elements:
                break
            axes.append(k)
            length += abs(stride) * (self.box[k] - 1)
            if stride and self.tile[k] != extent and problem.src.outers:
                break
        halo_shift = sum(self.halo[k] * divisor(problem.axes[k].src) for k in axes)
        return Run(tuple(axes), length, math.gcd(self._grain(1, tuple(axes)), halo_shift))

    @functools.cached_property
    def reach_back(self) -> int:
        """How far a source run reaches before its first element, along reversed axes."""
        strides = ((nominal(self.problem.axes[k].src), self.box[k]) for k in self.src_run.axes)
        return sum(-stride * (extent - 1) for stride, extent in strides if stride < 0)

    @functools.cached_property
    def chunks_per_row(self) -> int:
        chunk, run = self.problem.chunk, self.src_run
        grain = math.gcd(chunk, run.grain, self.reach_back)
        for k in run.axes:
            extent, stride, _ = self.problem.axes[k]
            if nominal(stride) < 0 and self.tile[k] != extent:
                grain = math.gcd(grain, divisor(extent * stride))
        return int(ceil_div(run.length + chunk - grain, chunk))

    @functools.cached_property
    def _shared_shape(self) -> tuple[tuple[Value, ...], int, int]:
        chunk = self.problem.chunk
        rows = [k for k in range(len(self.tile)) if k not in self.src_run.axes]
        strides = [axis.src for axis in self.problem.axes]
        # Two rows must never share a chunk, and the tile's first may start anywhere in one.
        loose = self.chunks_per_row * chunk != self.src_run.length
        skewed = any(divisor(strides[k]) % chunk for k in rows if self.box[k] > 1)
        needed = self.src_run.length + chunk - 1 if skewed else self.chunks_per_row * chunk
        needed += self.padding * chunk
        trimmed = 0
        for k in rows:
            if self.box[k] == 1:
                strides[k] = 0
                continue
            residue = strides[k] % chunk
            if isinstance(residue, int):
                strides[k] = needed + (residue - needed) % chunk
            else:
                strides[k] = ceil_div(needed, chunk) * chunk + residue
            needed = bounds(strides[k])[1] * self.box[k]
            if self.unread and k == self.dst_run.axes[-1]:
                run = [(self.box[axis], strides[axis]) for axis in self.feeding]
                trimmed = max(bounds(offset_at(run, self.unread))[0] // chunk - 1, 0) * chunk
                needed -= trimmed
        slack = 2 * chunk if loose or skewed or self.reach_back else 0
        return tuple(strides), needed + slack, ceil_div(self.reach_back, chunk) * chunk - trimmed

    @property
    def shared_origin(self) -> int:
        """Where the corner of the box would lie in shared memory, were the source aligned."""
        return self._shared_shape[2]

    @property
    def shared_strides(self) -> tuple[Value, ...]:
        return self._shared_shape[0]

    @property
    def shared_elements(self) -> int:
        if not self.staged:
            return 0
        bank_row = BANK_ROW_BYTES // self.problem.src.itemsize
        return int(ceil_div(self._shared_shape[1], bank_row) * bank_row)

    @property
    def shared(self) -> LayoutExpr | None:
        """Where each element of the box lies in shared memory, relative to the first."""
        if not self.staged:
            return None
        plain = Layout(self.box, tuple(map(nominal, self.shared_strides)))
        return plain if self.swizzle is None else compose(self.swizzle, plain)

    @functools.cached_property
    def row_axis(self) -> int | None:
        """Of the axes that count destination rows, the one with the least source stride."""
        axes, run = self.problem.axes, self.dst_run.axes
        moving = [k for k in self.problem.src_order if k not in run and self.tile[k] > 1]
        return next((k for k in moving if axes[k].src != 0), moving[0] if moving else None)

    @functools.cached_property
    def store_grain(self) -> int:
        """A row's vectors are counted from a multiple of this many elements.

        Counting from a sector idles a lane or two, and keeps two warps from sharing a sector.
        """
        itemsize = self.problem.dst.itemsize
        is_long = self.staged and self.dst_run.length * itemsize >= _LONG_ROW_BYTES
        return SECTOR_BYTES // itemsize if self.sector_aligned or is_long else self.width

    @functools.cached_property
    def vectors_per_row(self) -> int:
        run, grain, width = self.dst_run, self.store_grain, self.width
        if self.sector_aligned:
            return int(ceil_div(run.length, grain) * grain // width)
        if grain == width or run.grain % grain == 0:
            return run.length // width
        whole = (run.length + grain - math.gcd(grain, run.grain)) // width * width
        return int(ceil_div(whole, grain) * grain // width)

    @functools.cached_property
    def has_edges(self) -> bool:
        """Whether some elements of a destination run lie in no whole, aligned vector."""
        run = self.dst_run
        whole = self.run_step * divisor(self.problem.axes[run.axes[-1]].extent) if run.axes else 1
        return self.sector_aligned or bool(run.grain % self.width or whole % self.width)

    @property
    def edge_grain(self) -> int:
        """Single elements fill a row up to its first multiple of this, and from its last on."""
        return self.store_grain if self.sector_aligned else self.width

    @functools.cached_property
    def loads(self) -> int:
        """The work items that fill shared memory."""
        rows = (n for k, n in enumerate(self.box) if k not in self.src_run.axes)
        chunks = self.chunks_per_row * math.prod(rows) if self.staged else 0
        return chunks * (self.feeding_rows - self.unread) // self.feeding_rows

    @functools.cached_property
    def stores(self) -> int:
        """The work items that write whole vectors."""
        return self.vectors_per_row * math.prod(self.tile[len(self.dst_run.axes) :]) // self.rows

    @functools.cached_property
    def read_width(self) -> int:
        """Roughly how many elements one load of the gather moves."""
        problem, axes = self.problem, self.problem.axes
        # A thread's elements, as (axis, extent): along the destination run, then down the rows.
        held, rest = {}, self.width if self.dst_run.grain % self.width == 0 else 1
        for k in self.dst_run.axes:
            held[k] = math.gcd(rest, self.tile[k])
            rest //= held[k]
            if held[k] != self.tile[k]:
                break
        if self.row_axis is not None:
            held[self.row_axis] = self.rows
        adjacent = 1
        for k in problem.src_order:
            if axes[k].src in (adjacent, -adjacent):
                adjacent *= held.get(k, 1)
        if not problem.src.aligned:
            return 1
        steps = [
            divisor(a.src) * held.get(k, 1) for k, a in enumerate(axes) if held.get(k) != a.extent
        ]
        inner = [
            divisor(axes[k].src) for k in held if held[k] > 1 and divisor(axes[k].src) >= adjacent
        ]
        return math.gcd(adjacent, problem.src.widest, divisor(problem.src.origin), *steps, *inner)

    @property
    def passes(self) -> int:
        """How many times each thread reads global memory."""
        return max(int(ceil_div(self.loads or self.stores, self.threads)), 1)

    @functools.cached_property
    def resident_blocks(self) -> int:
        """The blocks that a multiprocessor of sm_90 holds at once. This caps the registers."""
        problem = self.problem
        words = self.width * self.rows * max(problem.src.itemsize, problem.dst.itemsize) // 4
        needed = max(12 + 1.6 * words, 20 + 4 * min(self.passes, MOST_HELD) * self.staged, 32)
        registers = min(8 * math.ceil((needed + min(problem.conversion_cost, 32)) / 8), 128)
        shared = self.shared_elements * problem.src.itemsize + 1024
        # Each quarter of a multiprocessor has its own registers, and holds whole warps.
        warps = 4 * min(512 // registers, 16)
        return max(min(32, warps * WARP // self.threads, (228 << 10) // shared), 1)

    @functools.cached_property
    def writer(self) -> Layout:
        """Work item -> (row coordinates..., chunk), for the copy into shared memory."""
        order = range(len(self.tile)) if self.unread else self.problem.src_order
        rows = [(self.box[k], E(k)) for k in order if k not in self.src_run.axes]
        return item_layout([(self.chunks_per_row, E(len(self.tile))), *rows])

    @functools.cached_property
    def reader(self) -> Layout:
        """Work item -> (row coordinates..., vector), for the stores to the destination."""
        modes = self.reader_modes(self.lanes, self.across)
        return item_layout([(extent, step * E(k)) for extent, k, step in modes])

    def reader_modes(
        self, lanes: int | None, across: tuple[int, int] | None
    ) -> list[tuple[int, int, int]]:
        """The `reader` that a lane order gives, as (extent, coordinate, step)."""
        vector, count = len(self.tile), self.vectors_per_row
        rows = {}
        for k in range(len(self.dst_run.axes), vector):
            together = self.rows if k == self.row_axis else 1
            rows[k] = self.tile[k] // together, k, together
        if self.row_axis is None and lanes is not None:
            # With one row, groups of lanes take far-apart stretches of it instead.
            stretch = ceil_div(count, WARP)
            far = WARP // lanes, vector, stretch * lanes
            return [(lanes, vector, 1), far, (stretch, vector, lanes)]
        if self.row_axis is None or not (self.staged and self.dst_run.axes):
            return [(count, vector, 1), *rows.values()]
        axis, step = across or (self.row_axis, 1)
        (extent, _, unit), others = rows.pop(axis), rows.values()
        spaced, between = ceil_div(extent, step), (step, axis, unit)
        if lanes is None:
            return [(count, vector, 1), (spaced, axis, step * unit), between, *others]
        # A warp takes this many rows. If they divide the axis, it finishes them before the next.
        first = spaced if spaced % (WARP // lanes) else WARP // lanes
        along, later = (
            (ceil_div(count, lanes), vector, lanes),
            (spaced // first, axis, first * step * unit),
        )
        rest = [between, later, *others]
        rest.insert(0 if first * lanes == WARP else len(rest), along)
        return [(lanes, vector, 1), (first, axis, step * unit), *rest]

    @property
    def dst_rows(self) -> list[tuple[int, Any]]:
        return [(self.tile[k], E(k)) for k in range(len(self.dst_run.axes), len(self.tile))]


def item_layout(modes: list[tuple[int, Any]]) -> Layout:
    return from_modes([mode for mode in modes if mode[0] != 1], BASIS)
