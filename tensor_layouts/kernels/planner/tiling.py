"""A tile of a canonical problem, and how it lies in the source, the destination and shared memory.

A block copies one tile, a box over the problem's axes. On each side the tile is a set of
*rows*, and a row is one *run* of contiguous memory, which may span several axes.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.hardware.targets import LINE_BYTES, SECTOR_BYTES
from tensor_layouts.kernels.ir.index import Value, bounds, divisor
from tensor_layouts.kernels.ir.layouts import offset_at
from tensor_layouts.kernels.ir.symbols import typical
from tensor_layouts.kernels.plan.blueprint import tile_counts
from tensor_layouts.kernels.problem.problem import Canonical

__all__ = ["SharedRows", "Stretch", "Tiling", "tiling_of"]

_WIDEST_GRAIN_BYTES = 256


class Stretch(NamedTuple):
    """The run of a tile on one side."""

    axes: tuple[int, ...]
    length: int
    """Elements from its first to its last, gaps included."""
    grain: int
    """Every row of every tile starts at a multiple of this many elements (256 bytes at most)."""


class SharedRows(NamedTuple):
    """The tile in shared memory, before any swizzle."""

    strides: tuple[Value, ...]
    size: int
    origin: int
    """Where the corner of the box would lie, were the source aligned."""


@dataclass(frozen=True, eq=False)
class Tiling:
    problem: Canonical
    tile: tuple[int, ...]
    sector_aligned: bool

    def _grain(self, side: int, run: tuple[int, ...]) -> int:
        buffer = self.problem.src if side == 1 else self.problem.dst
        if not (buffer.aligned or buffer.remaps):
            return 1
        grain = math.gcd(_WIDEST_GRAIN_BYTES // buffer.itemsize, divisor(buffer.origin))
        for k, axis in enumerate(self.problem.axes):
            if k not in run:
                grain = math.gcd(grain, divisor(axis[side]))
            elif self.tile[k] != axis.extent:
                grain = math.gcd(grain, self.tile[k] * divisor(axis[side]))
        return grain

    @functools.cached_property
    def dst_run(self) -> Stretch:
        problem = self.problem

        def lines_are_whole(length: int) -> bool:
            # Then the source's fast axis is better left to count rows, which threads can pair.
            line = LINE_BYTES // problem.dst.itemsize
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
        return Stretch(axes, length, self._grain(2, axes))

    @functools.cached_property
    def pitch(self) -> Value:
        """The destination's stride from one row to the next."""
        strides = self.problem.dst.strides[len(self.dst_run.axes) :]
        return strides[0] if strides else 0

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
    def gathered_axes(self) -> tuple[int, ...]:
        """The axes that count the source rows from which one destination row is gathered."""
        return tuple(k for k in self.dst_run.axes if k not in self.src_run.axes)

    @functools.cached_property
    def skipped_rows(self) -> int:
        """How many of the first of those rows lie in a part of the halo that is not needed."""
        if not self.sector_aligned:
            return 0
        run = self.dst_run.axes
        modes, rows = [], 1
        for k in run:
            modes.append((self.box[k], rows * (k in self.gathered_axes)))
            rows *= self.box[k] if k in self.gathered_axes else 1
        # From the first needed position on, the row number falls only where a source run steps.
        first = sum(self.halo) * self.run_step - self._halo_elements
        units = {1, *(math.prod(self.box[:k]) for k in run if k not in self.gathered_axes)}
        return min(bounds(offset_at(modes, ceil_div(first, n) * n))[0] for n in units)

    @property
    def gathered_rows(self) -> int:
        return math.prod(self.box[k] for k in self.gathered_axes)

    @functools.cached_property
    def box(self) -> tuple[int, ...]:
        """The tile with its halo."""
        return tuple(map(sum, zip(self.tile, self.halo, strict=True)))

    @functools.cached_property
    def src_run(self) -> Stretch:
        problem = self.problem
        # A gap of under a sector is fetched from memory in any case.
        gap = 0 if problem.src.remaps else SECTOR_BYTES // problem.src.itemsize - 1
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
            if stride and self.tile[k] != extent and problem.src.remaps:
                break
        halo_shift = sum(self.halo[k] * divisor(problem.axes[k].src) for k in axes)
        return Stretch(tuple(axes), length, math.gcd(self._grain(1, tuple(axes)), halo_shift))

    @functools.cached_property
    def reach_back(self) -> int:
        """How far a source run reaches before its first element, along reversed axes."""
        strides = ((typical(self.problem.axes[k].src), self.box[k]) for k in self.src_run.axes)
        return sum(-stride * (extent - 1) for stride, extent in strides if stride < 0)

    @functools.cached_property
    def chunks_per_row(self) -> int:
        chunk, run = self.problem.chunk, self.src_run
        grain = math.gcd(chunk, run.grain, self.reach_back)
        for k in run.axes:
            extent, stride, _ = self.problem.axes[k]
            if typical(stride) < 0 and self.tile[k] != extent:
                grain = math.gcd(grain, divisor(extent * stride))
        return int(ceil_div(run.length + chunk - grain, chunk))

    @functools.cached_property
    def row_axis(self) -> int | None:
        """Of the axes that count destination rows, the one with the least source stride."""
        axes, run = self.problem.axes, self.dst_run.axes
        moving = [k for k in self.problem.src_order if k not in run and self.tile[k] > 1]
        return next((k for k in moving if axes[k].src != 0), moving[0] if moving else None)

    @functools.cached_property
    def grid(self) -> tuple[Value, ...]:
        return tile_counts(self.problem, self.tile)

    @functools.cached_property
    def staged_rows(self) -> list[tuple[int, int]]:
        """The digits of a source row's number, as (extent, axis)."""
        order = range(len(self.tile)) if self.skipped_rows else self.problem.src_order
        return [(self.box[k], k) for k in order if k not in self.src_run.axes]

    @functools.cached_property
    def chunks(self) -> int:
        """Those that cover the tile's source rows."""
        count = self.chunks_per_row * math.prod(n for n, _ in self.staged_rows)
        return count * (self.gathered_rows - self.skipped_rows) // self.gathered_rows

    @functools.cached_property
    def unpadded(self) -> SharedRows:
        return self.shared_rows(0)

    def shared_rows(self, padding: int) -> SharedRows:
        """With this many chunks added to the pitch of the rows."""
        chunk = self.problem.chunk
        rows = [k for k in range(len(self.tile)) if k not in self.src_run.axes]
        strides = [axis.src for axis in self.problem.axes]
        # Two rows must never share a chunk, and the tile's first may start anywhere in one.
        loose = self.chunks_per_row * chunk != self.src_run.length
        skewed = any(divisor(strides[k]) % chunk for k in rows if self.box[k] > 1)
        needed = self.src_run.length + chunk - 1 if skewed else self.chunks_per_row * chunk
        needed += padding * chunk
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
            if self.skipped_rows and k == self.dst_run.axes[-1]:
                run = [(self.box[axis], strides[axis]) for axis in self.gathered_axes]
                trimmed = max(bounds(offset_at(run, self.skipped_rows))[0] // chunk - 1, 0) * chunk
                needed -= trimmed
        slack = 2 * chunk if loose or skewed or self.reach_back else 0
        line = LINE_BYTES // self.problem.src.itemsize
        origin = ceil_div(self.reach_back, chunk) * chunk - trimmed
        return SharedRows(tuple(strides), ceil_div(needed + slack, line) * line, origin)


tiling_of = functools.lru_cache(maxsize=512)(Tiling)
