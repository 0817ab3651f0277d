"""From a design to statements. Vectors that an array's edge cuts go element by element."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from tensor_layouts.analysis.access import Access
from tensor_layouts.analysis.threads import thread_and_value_counts
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.designed.design import Design, mode_order
from tensor_layouts.kernels.device.addressing import address, extents_of
from tensor_layouts.kernels.device.proofs import edge_test, rounded_up
from tensor_layouts.kernels.device.text import Locals
from tensor_layouts.kernels.indexing import Value, bounds, digits, split_constant, variable
from tensor_layouts.kernels.lower import LARGEST_GRID, gather, work_items

__all__ = ["block_count", "lower"]


def block_count(design: Design) -> Value:
    total: Value = 1
    for count in design.grid:
        total = total * count
    return total


def lower(design: Design) -> tuple[ir.Statement, ...]:
    code = ir.Builder()
    order = mode_order(design.dst.layout)
    block = variable(ir.BLOCK, 0, min(bounds(block_count(design))[1], LARGEST_GRID) - 1)
    found = dict(zip(order, digits(block, [design.grid[k] for k in order]), strict=True))
    tile = _Tile(code, design, [code.let(f"tile{k}", found[k]) for k in range(len(order))])
    if design.shared is not None:
        code.add(ir.Comment("Copy the tile to shared memory."))
        tile.stage()
        code.add(ir.Barrier())
        code.add(ir.Comment("Copy it to the destination."))
    tile.store()
    return code.body


class _Group(NamedTuple):
    """Elements that move together, with where each is in the tile and in the arrays."""

    inside: Sequence[Sequence[Value]]
    placed: Sequence[Sequence[Value]]


class _Tile:
    def __init__(self, code: ir.Builder, design: Design, numbers: Sequence[Value]) -> None:
        self.code, self.design, self.numbers = code, design, numbers
        self.local = Locals(code)

    @contextlib.contextmanager
    def _groups(self, access: Access, length: int) -> Iterator[list[_Group]]:
        """The loop over a thread's vectors, each cut into groups."""
        code, design = self.code, self.design
        threads, values = thread_and_value_counts(access.tv)
        with (
            code.when(ir.less(variable(ir.THREAD, 0, design.threads - 1), threads)),
            work_items(code, threads * values // access.vector, threads) as item,
        ):
            self.local = Locals(code)
            inside = design.vector(access, item % threads, item // threads)
            placed = [design.placed(place, self.numbers) for place in inside]
            yield [
                _Group(inside[k : k + length], placed[k : k + length])
                for k in range(0, access.vector, length)
            ]

    def _offsets(
        self, layout: object, places: Sequence[Sequence[Value]], width: int
    ) -> list[Value]:
        """Of each element, given that runs of ``width`` are contiguous."""
        local, rank = self.local, len(extents_of(layout))
        firsts = [local.base(address(layout, p[:rank], local.name)) for p in places[::width]]
        return [first + k for first in firsts for k in range(width)]

    def _tests(self, layout: object, group: _Group) -> list[ir.Condition]:
        covered = rounded_up(extents_of(self.design.dst.layout), self.design.tile)
        tests = (edge_test(place, extents_of(layout), covered) for place in group.placed)
        return [[(self.local.base(index), extent) for index, extent in test] for test in tests]

    def _guarded(
        self,
        tests: Sequence[ir.Condition],
        move: Callable[[range], None],
        otherwise: Callable[[range], None] | None = None,
        span: range | None = None,
    ) -> None:
        """Move the elements of a span together if all exist, and else singly those that do."""
        code, span = self.code, span or range(len(tests))
        everywhere = _strictest([pair for k in span for pair in tests[k]])
        with code.when(everywhere):
            move(span)
        if any(tests[k] != tests[span[0]] for k in span):
            with code.otherwise():
                for k in span:
                    self._guarded(tests, move, otherwise, range(k, k + 1))
        elif everywhere and otherwise:
            with code.otherwise():
                otherwise(span)

    def stage(self) -> None:
        design, width = self.design, self.design.load_width
        with self._groups(design.load, width) as groups:
            for group in groups:
                self._stage_group(group)

    def _stage_group(self, group: _Group) -> None:
        design, width = self.design, self.design.load_width
        source = self._offsets(design.src.layout, group.placed, width)
        shared = self._offsets(design.shared, group.inside, width)

        def move(span: range) -> None:
            self.code.add(ir.Stage(shared[span[0]], source[span[0]], len(span)))

        self._guarded(self._tests(design.src.layout, group), move)

    def store(self) -> None:
        design = self.design
        read = design.load_width if design.shared is None else design.shared_accesses[1].vector
        with self._groups(design.store, max(read, design.store_width)) as groups:
            for group in groups:
                self._store_group(group, read)

    def _store_group(self, group: _Group, read_width: int) -> None:
        code, design = self.code, self.design
        space: Literal["src", "tile"] = "src" if design.shared is None else "tile"
        if design.shared is None:
            source = self._offsets(design.src.layout, group.placed, read_width)
        else:
            source = self._offsets(design.shared, group.inside, read_width)
        target = self._offsets(design.dst.layout, group.placed, design.store_width)
        exists, has_room = (self._tests(side.layout, group) for side in (design.src, design.dst))

        def write(span: range, elements: Sequence[ir.Element | None]) -> None:
            width = min(design.store_width, len(span))
            for k in range(0, len(span), width):
                code.add(ir.Store(target[span[k]], tuple(elements[k : k + width])))

        def move(span: range) -> None:
            write(span, gather(code, space, span, lambda k: source[bounds(k)[0]], read_width))

        def fill(span: range) -> None:
            self._guarded(has_room, lambda part: write(part, [None] * len(part)), span=span)

        self._guarded(exists, move, fill if exists != has_room else None)


def _strictest(condition: ir.Condition) -> ir.Condition:
    """Without the comparisons that follow from others."""
    furthest: dict[tuple[Value, Value], int] = {}
    for index, extent in condition:
        varying, constant = split_constant(index)
        furthest[varying, extent] = max(constant, furthest.get((varying, extent), constant))
    return [(varying + constant, extent) for (varying, extent), constant in furthest.items()]
