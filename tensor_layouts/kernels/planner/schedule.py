"""A schedule: the planner's few choices for a canonical problem.

A *staged* schedule first copies the aligned chunks that cover each source row to shared memory.
Then, staged or not, each thread gathers whole, aligned destination vectors, from shared memory or
straight from the source. ``parts`` turns the choices into layouts.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tensor_layouts.core.layout import Layout
from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.core.swizzle import Swizzle
from tensor_layouts.core.tuples import prefix_product
from tensor_layouts.hardware.targets import SECTOR_BYTES, WARP, Target
from tensor_layouts.kernels.ir.index import Value, divisor
from tensor_layouts.kernels.plan.routes import MOST_HELD
from tensor_layouts.kernels.planner.tiling import SharedRows, Tiling, tiling_of
from tensor_layouts.kernels.problem.problem import Canonical

__all__ = ["AnySwizzle", "LaneOrder", "Schedule", "Vectors"]

_LONG_ROW_BYTES = 512

AnySwizzle: TypeAlias = Swizzle | Layout | None


class LaneOrder(NamedTuple):
    """How a warp's lanes are spread over the destination's rows."""

    lanes: int | None = None
    """Neighbouring lanes that write one row; None for as many as it has vectors."""
    row_spacing: tuple[int, int] | None = None
    """(axis, step) from one row of a warp to its next; None for neighbours on the row axis."""
    stretches: int = 1
    """A tile of one row is cut into so many, and a warp's groups of lanes spread over one."""


class Loading(NamedTuple):
    """Those that fill shared memory."""

    threads: int
    divisions: int
    """For each chunk."""


@dataclass(frozen=True, eq=False)
class Vectors:
    """How a tile's destination rows fall into vectors, and those into the threads' items."""

    tiling: Tiling
    staged: bool
    width: int
    rows: int

    def with_rows(self, rows: int) -> Vectors:
        return _vectors_of(self.tiling, self.staged, self.width, rows)

    @functools.cached_property
    def store_grain(self) -> int:
        """A row's vectors are counted from a multiple of this many elements.

        Counting from a sector idles a lane or two, and keeps two warps from sharing a sector.
        """
        itemsize = self.tiling.problem.dst.itemsize
        is_long = self.staged and self.tiling.dst_run.length * itemsize >= _LONG_ROW_BYTES
        return SECTOR_BYTES // itemsize if self.tiling.sector_aligned or is_long else self.width

    @functools.cached_property
    def vectors_per_row(self) -> int:
        run, grain, width = self.tiling.dst_run, self.store_grain, self.width
        if self.tiling.sector_aligned:
            return int(ceil_div(run.length, grain) * grain // width)
        if grain == width or run.grain % grain == 0:
            return run.length // width
        whole = (run.length + grain - math.gcd(grain, run.grain)) // width * width
        return int(ceil_div(whole, grain) * grain // width)

    @functools.cached_property
    def has_edges(self) -> bool:
        """Whether some elements of a destination run lie in no whole, aligned vector."""
        run = self.tiling.dst_run
        whole = (
            self.tiling.run_step * divisor(self.tiling.problem.axes[run.axes[-1]].extent)
            if run.axes
            else 1
        )
        return self.tiling.sector_aligned or bool(run.grain % self.width or whole % self.width)

    @property
    def edge_grain(self) -> int:
        """Single elements fill a row up to its first multiple of this, and from its last on."""
        return self.store_grain if self.tiling.sector_aligned else self.width

    @functools.cached_property
    def items(self) -> int:
        """Each is a vector in each of ``rows`` rows."""
        return (
            self.vectors_per_row
            * math.prod(self.tiling.tile[len(self.tiling.dst_run.axes) :])
            // self.rows
        )

    @functools.cached_property
    def read_width(self) -> int:
        """Roughly how many elements one load of the gather moves."""
        problem, axes = self.tiling.problem, self.tiling.problem.axes
        # A thread's elements, as (axis, extent): along the destination run, then down the rows.
        held, rest = {}, self.width if self.tiling.dst_run.grain % self.width == 0 else 1
        for k in self.tiling.dst_run.axes:
            held[k] = math.gcd(rest, self.tiling.tile[k])
            rest //= held[k]
            if held[k] != self.tiling.tile[k]:
                break
        if self.tiling.row_axis is not None:
            held[self.tiling.row_axis] = self.rows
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

    def item_modes(self, order: LaneOrder) -> list[tuple[int, int, int]]:
        """An item's digits, as (extent, axis, step). The axis after the last counts vectors."""
        lanes, row_spacing, stretches = order
        vector, count = len(self.tiling.tile), self.vectors_per_row
        rows = {}
        for k in range(len(self.tiling.dst_run.axes), vector):
            together = self.rows if k == self.tiling.row_axis else 1
            rows[k] = self.tiling.tile[k] // together, k, together
        if self.tiling.row_axis is None and lanes is not None:
            warps = ceil_div(count, WARP * stretches)
            far, later = (WARP // lanes, vector, warps * lanes), (stretches, vector, warps * WARP)
            return [(lanes, vector, 1), far, (warps, vector, lanes), later]
        if self.tiling.row_axis is None or not (self.staged and self.tiling.dst_run.axes):
            return [(count, vector, 1), *rows.values()]
        axis, step = row_spacing or (self.tiling.row_axis, 1)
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


_vectors_of = functools.lru_cache(maxsize=512)(Vectors)


@dataclass(frozen=True)
class Schedule:
    problem: Canonical
    target: Target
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
    groups: tuple[tuple[int, int], ...] = ()
    """(axis, tiles) of a box that gets consecutive blocks. The boxes go in destination order."""
    order: LaneOrder = LaneOrder()  # noqa: RUF009
    padding: int = 0
    """Chunks added to the pitch of the shared rows."""
    swizzle: AnySwizzle = None

    tiling: Tiling = field(init=False, compare=False, repr=False)
    vectors: Vectors = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        tiling = tiling_of(self.problem, self.tile, self.sector_aligned)
        vectors = _vectors_of(tiling, self.staged, self.width, self.rows)
        vars(self).update(tiling=tiling, vectors=vectors)

    def __hash__(self) -> int:
        return hash((self.tile, self.width, self.rows, self.threads, self.prefetch, self.groups))

    @functools.cached_property
    def block_order(self) -> tuple[tuple[int, Value], ...]:
        """The digits of a block's number, fastest first, as (axis, radix)."""
        boxes = list(self.tiling.grid)
        for k, tiles in self.groups:
            boxes[k] = (boxes[k] + (tiles - 1)) // tiles
        return tuple(digit for digit in (*self.groups, *enumerate(boxes)) if digit[1] != 1)

    @property
    def divisions(self) -> int:
        """Those by a run-time number that a block needs to find its tile."""
        return sum(not isinstance(radix, int) for _, radix in self.block_order[:-1])

    @property
    def shared_rows(self) -> SharedRows:
        return self.tiling.shared_rows(self.padding) if self.padding else self.tiling.unpadded

    @property
    def shared_bytes(self) -> int:
        return self.shared_rows.size * self.problem.src.itemsize if self.staged else 0

    @property
    def loads(self) -> int:
        """The items that fill shared memory."""
        return self.tiling.chunks if self.staged else 0

    @property
    def stores(self) -> int:
        return self.vectors.items

    @property
    def passes(self) -> int:
        """How many times each thread reads global memory."""
        return max(int(ceil_div(self.loads or self.stores, self.threads)), 1)

    @property
    def store_passes(self) -> int:
        return math.ceil(self.stores / self.threads)

    @property
    def held(self) -> bool:
        """Whether a thread keeps all its chunks in registers until it has started every read."""
        return self.staged and self.passes <= MOST_HELD

    @functools.cached_property
    def loading(self) -> Loading:
        """As many threads as take whole rows in each pass, unless that takes another pass.

        A thread's chunks then differ in fewer digits, and each digit costs it a division.
        """
        extents = [self.tiling.chunks_per_row, *(n for n, _ in self.tiling.staged_rows if n > 1)]
        for varying, period in enumerate(reversed(prefix_product(tuple(extents)))):
            threads = self.threads // period * period
            if self.passes > 1 and threads * self.passes >= self.loads:
                return Loading(threads, varying)
        return Loading(self.threads, len(extents) - 1)

    @functools.cached_property
    def resident_blocks(self) -> int:
        """The blocks that a multiprocessor holds at once. This caps the registers."""
        problem = self.problem
        words = self.width * self.rows * max(problem.src.itemsize, problem.dst.itemsize) // 4
        needed = max(12 + 1.6 * words, 20 + 4 * min(self.passes, MOST_HELD) * self.staged, 32)
        registers = min(8 * math.ceil((needed + min(problem.conversion_cost, 32)) / 8), 128)
        return self.target.resident_blocks(self.threads, registers, self.shared_bytes)
