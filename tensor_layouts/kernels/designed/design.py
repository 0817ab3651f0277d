"""From the caller's choices to a whole design, with defaults for what was left out."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tensor_layouts.algebra.compose import compose
from tensor_layouts.algebra.queries import as_layout_expr, size
from tensor_layouts.analysis.access import Access
from tensor_layouts.analysis.search import find_swizzle
from tensor_layouts.analysis.threads import thread_and_value_counts, thread_table
from tensor_layouts.atoms import as_count
from tensor_layouts.core.composed import ComposedLayout
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.tables import table
from tensor_layouts.core.tuples import prefix_product
from tensor_layouts.errors import LayoutError
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.device.addressing import address, extents_of, value_at
from tensor_layouts.kernels.device.copies import MAX_THREADS, MAX_VALUES, partition
from tensor_layouts.kernels.device.instructions import instruction_of
from tensor_layouts.kernels.device.proofs import vector_fault
from tensor_layouts.kernels.device.spaces import Shared, as_tile
from tensor_layouts.kernels.indexing import Value, bounds, digits, variable
from tensor_layouts.kernels.problem import nominal
from tensor_layouts.tiling.copy import TiledCopy, make_tiled_copy

__all__ = ["Choices", "Design", "Operand", "design_of", "mode_order"]

MAX_SHARED_BYTES = 48 * 1024
_DEFAULT_THREADS = 256


class Choices(NamedTuple):
    """The options of `copy_kernel`, as they were given."""

    tile: Any
    threads: Any
    store_threads: Any
    shared: Any


class Operand(NamedTuple):
    layout: Any
    itemsize: int
    aligned: bool

    @property
    def widest(self) -> int:
        return ir.VECTOR_BYTES // self.itemsize if self.aligned else 1


@dataclass(frozen=True)
class Design:
    """Each block reads a tile as ``load`` says and writes it as ``store`` says.

    In between it lies in ``shared``, or if that is None in registers.
    """

    src: Operand
    dst: Operand
    tile: tuple[int, ...]
    load: Access
    store: Access
    shared: Any = None

    @property
    def threads(self) -> int:
        return max(thread_and_value_counts(access.tv)[0] for access in (self.load, self.store))

    @functools.cached_property
    def grid(self) -> list[Value]:
        """The number of tiles along each mode."""
        extents = zip(extents_of(self.dst.layout), self.tile, strict=True)
        return [(extent + (step - 1)) // step for extent, step in extents]

    def vector(self, access: Access, thread: Value, step: Value) -> list[list[Value]]:
        """The coordinates in the tile of what a thread moves in one step."""
        threads, _ = thread_and_value_counts(access.tv)
        values = (thread + threads * (step * access.vector + k) for k in range(access.vector))
        return [digits(value_at(access.tv, {(): value})[()], self.tile) for value in values]

    def placed(self, inside: Sequence[Value], numbers: Sequence[Value]) -> list[Value]:
        """From a coordinate in the tile with these numbers, to one in the arrays."""
        return [n * step + c for n, step, c in zip(numbers, self.tile, inside, strict=True)]

    def _width(self, access: Access, operand: Operand, numbers: Sequence[Value]) -> int:
        threads, values = thread_and_value_counts(access.tv)
        thread = variable(ir.THREAD, 0, threads - 1)
        places = self.vector(access, thread, variable("pass", 0, values // access.vector - 1))
        rank = len(extents_of(operand.layout))
        offsets = [address(operand.layout, self.placed(place, numbers)[:rank]) for place in places]
        width = min(access.vector, operand.widest)
        while any(vector_fault(offsets[k : k + width]) for k in range(0, len(offsets), width)):
            width //= 2
        return width

    def global_width(self, access: Access, operand: Operand) -> int:
        """The longest runs of an access's vectors that are contiguous and aligned in any tile."""
        numbers = [variable(f"tile{k}", 0, bounds(n)[1] - 1) for k, n in enumerate(self.grid)]
        return self._width(access, operand, numbers)

    def shared_width(self, access: Access) -> int:
        tile = Operand(self.shared, self.src.itemsize, True)
        return self._width(access, tile, [0] * len(self.tile))

    @functools.cached_property
    def load_width(self) -> int:
        width = self.global_width(self.load, self.src)
        return width if self.shared is None else min(width, self.shared_width(self.load))

    @functools.cached_property
    def store_width(self) -> int:
        return self.global_width(self.store, self.dst)

    @functools.cached_property
    def shared_accesses(self) -> tuple[Access, Access]:
        """The instructions that write the shared tile, and those that read it."""
        return (
            Access(self.load.tv, vector=self.load_width, instruction="store"),
            Access(self.store.tv, vector=self.shared_width(self.store), instruction="load"),
        )

    @property
    def shared_elements(self) -> int:
        return 0 if self.shared is None else Shared(self.shared)._span

    def with_dense_tile(self, order: Sequence[int]) -> Design:
        steps = prefix_product(tuple(self.tile[k] for k in order))
        strides = tuple(steps[order.index(k)] for k in range(len(order)))
        return replace(self, shared=Layout(self.tile, strides))


def mode_order(layout: Any) -> list[int]:
    """The top-level modes, from the one whose first step is shortest."""
    extents = extents_of(layout)
    origin = address(layout, [0] * len(extents))

    def step(mode: int) -> float:
        unit = [int(k == mode and extents[k] != 1) for k in range(len(extents))]
        return abs(nominal(address(layout, unit) - origin)) or math.inf

    return sorted(range(len(extents)), key=step)


def _padded(extents: Sequence[int], rank: int, what: str) -> tuple[int, ...]:
    if len(extents) > rank:
        raise LayoutError(f"{what} has {len(extents)} modes, and the layouts have {rank}")
    return (*extents, *[1] * (rank - len(extents)))


def _arrangement(given: Any, operand: Operand) -> TiledCopy | Access | int | None:
    """A thread layout or a shape as a TiledCopy of single elements."""
    from tensor_layouts.atoms_nv import make_universal_copy_atom

    bits = 8 * operand.itemsize
    if given is None or isinstance(given, Access):
        if given and given.instruction not in (None, "load", "store"):
            raise LayoutError(f"a copy kernel has no use for {given.instruction}")
        return given
    if isinstance(given, numbers.Integral):
        return as_count(given, "the number of threads")
    if not isinstance(given, TiledCopy):
        return make_tiled_copy(make_universal_copy_atom(bits), given, element_bits=bits)
    if instruction_of(given.atom).moves_matrices:
        raise LayoutError(f"a copy kernel has no use for {given.atom}")
    if given.element_bits != bits:
        raise LayoutError(f"{given} is for elements of {given.element_bits} bits, not {bits}")
    return given


def _tile(choices: Choices, arrangements: Sequence[Any], rank: int) -> tuple[int, ...]:
    shared = None
    if choices.shared is not None:
        shared = _padded(Shared(choices.shared)._shape, rank, "the shared layout")
    if choices.tile is not None:
        tile = _padded(as_tile(choices.tile), rank, "the tile")
        if shared not in (None, tile):
            raise LayoutError(f"the shared layout has the extents {shared}, and the tile {tile}")
        return tile
    copies = [each for each in arrangements if isinstance(each, TiledCopy)]
    if not shared and not copies:
        raise LayoutError("pass tile=, or a thread layout or a shared layout to take it from")
    covered = [_padded(copy.tile_shape, rank, "a thread layout") for copy in copies]
    return shared or tuple(math.lcm(*extents) for extents in zip(*covered, strict=True))


def _access(arrangement: TiledCopy | Access, tile: tuple[int, ...]) -> Access:
    if isinstance(arrangement, TiledCopy):
        spread = partition(arrangement, "S", tile)
        access = Access(spread, vector=len(spread[1][0]))
    else:
        access = Access(arrangement.tv, vector=arrangement.vector)
    threads, values = thread_and_value_counts(access.tv)
    _check_block(threads, values)
    if threads * values != size(tile) or (np.sort(table(access.tv)) != range(size(tile))).any():
        raise LayoutError(f"{access.tv} must reach each element of the tile {tile} exactly once")
    return access


def _check_block(threads: int, values: int) -> None:
    if threads > MAX_THREADS:
        raise LayoutError(f"a block has at most {MAX_THREADS} threads, not {threads}")
    if values > MAX_VALUES:
        raise LayoutError(f"a thread would move more than {MAX_VALUES} values; use a smaller tile")


def _coalesced(tile: tuple[int, ...], order: Sequence[int], threads: int, vector: int) -> Access:
    """Neighbouring threads on neighbouring vectors: as many threads as share the tile evenly."""
    count = size(tile) // vector
    used = max(n for n in range(1, threads + 1) if count % n == 0)
    _check_block(used, size(tile) // used)
    steps = prefix_product(tile)
    ranked = Layout(tuple(tile[k] for k in order), tuple(steps[k] for k in order))
    dealt = Layout((used, (vector, count // used)), (vector, (1, vector * used)))
    try:
        return Access(compose(ranked, dealt), vector=vector)
    except LayoutError:  # The threads' runs end in the middle of the tile's rows.
        return Access(ComposedLayout(ranked, dealt), vector=vector)


def _default(draft: Design, side: Literal["load", "store"], threads: int, longest: int) -> Access:
    """Along a side's contiguous mode, with the widest vectors that stay whole."""
    operand = draft.src if side == "load" else draft.dst
    order = [k for k in mode_order(operand.layout) if draft.tile[k] > 1] or [0]
    vector = math.gcd(draft.tile[order[0]], operand.widest, longest)
    access = _coalesced(draft.tile, order, threads, vector)
    trial = replace(draft, load=access, store=access)
    width = trial.load_width if side == "load" else trial.store_width
    return _coalesced(draft.tile, order, threads, width)


def _check_extents(src: Operand, dst: Operand, pads: bool) -> None:
    ours, theirs = extents_of(src.layout), extents_of(dst.layout)
    fixed = all(isinstance(n, int) for n in (*ours, *theirs)) and len(ours) == len(theirs)
    if ours != theirs and not (
        pads and fixed and all(nominal(a) <= nominal(b) for a, b in zip(ours, theirs, strict=True))
    ):
        shapes = " and ".join(str(as_layout_expr(side.layout).shape) for side in (src, dst))
        raise LayoutError(
            f"a tile is taken from the top-level modes, so the shapes {shapes} need modes of "
            "equal sizes, or with fill= fixed ones that are no smaller in the destination"
        )


def design_of(choices: Choices, src: Operand, dst: Operand, *, pads: bool) -> Design:
    _check_extents(src, dst, pads)
    rank = len(extents_of(src.layout))
    given = [_arrangement(choices.threads, src), _arrangement(choices.store_threads, dst)]
    tile = _tile(choices, given, rank)
    shared = choices.shared
    if shared is not None:
        Shared(shared)._check_writable()
    load, store = (_access(x, tile) if isinstance(x, TiledCopy | Access) else None for x in given)
    known = load or store
    threads = thread_and_value_counts(known.tv)[0] if known else _DEFAULT_THREADS
    counts = [each for each in given if isinstance(each, int)] or [threads]
    _check_block(max(counts), -(-size(tile) // MAX_THREADS))
    longest = known.vector if known else ir.VECTOR_BYTES
    single = Access(Layout((1, 1)))
    draft = Design(src, dst, tile, single, single, shared)
    load = load or _default(draft, "load", counts[0], longest)
    if given[1] is None and _fastest(src, tile) == _fastest(dst, tile):
        store = load
    design = replace(draft, load=load, store=store or _default(draft, "store", counts[-1], longest))
    if shared is None and not _alike(design.load, design.store):
        _check_shared_bytes(size(tile) * src.itemsize)
        dense = design.with_dense_tile(mode_order(src.layout))
        found = find_swizzle(dense.shared, dense.shared_accesses, element_bytes=src.itemsize)
        design = replace(design, shared=found.layout)
    _check_shared_bytes(design.shared_elements * src.itemsize)
    return design


def _alike(a: Access, b: Access) -> bool:
    """Whether each thread writes just what it read, in the same order."""
    return a.vector == b.vector and np.array_equal(thread_table(a.tv), thread_table(b.tv))


def _fastest(operand: Operand, tile: Sequence[int]) -> list[int]:
    return [k for k in mode_order(operand.layout) if tile[k] > 1][:1]


def _check_shared_bytes(nbytes: int) -> None:
    if nbytes > MAX_SHARED_BYTES:
        raise LayoutError(
            f"the tile takes {nbytes} bytes of shared memory, and the limit is {MAX_SHARED_BYTES}"
        )
