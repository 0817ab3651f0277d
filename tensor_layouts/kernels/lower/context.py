"""What the statements of a kernel share: its buffers, its thread, its reads and its writes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from tensor_layouts.dtypes import DType
from tensor_layouts.hardware.targets import SECTOR_BYTES
from tensor_layouts.kernels.ir.builder import Builder
from tensor_layouts.kernels.ir.index import Value, bounds, less, minimum, narrowed
from tensor_layouts.kernels.ir.instructions import (
    AwaitCopies,
    Barrier,
    Convert,
    CopyAsync,
    Lead,
    Load,
    LookUp,
    Number,
    Position,
    Store,
)
from tensor_layouts.kernels.ir.program import (
    DOUBLE_WORD,
    THREAD,
    WORD,
    Address,
    Buffer,
    Call,
    Constant,
    Expression,
    Register,
    Test,
    storage_kind,
)
from tensor_layouts.kernels.lower.fragments import Held, converted
from tensor_layouts.kernels.numerics import Elementwise, constant_literal, elementwise
from tensor_layouts.kernels.numerics.hoisting import hoisted
from tensor_layouts.kernels.plan.blueprint import Blueprint
from tensor_layouts.kernels.plan.routes import Route
from tensor_layouts.kernels.problem.operands import Lookup, Operand
from tensor_layouts.kernels.problem.request import Array, Request

__all__ = ["Context"]

_LONGEST_UNROLL = 16


def _buffer(array: Array) -> Buffer:
    bits = array.dtype.bits
    kind = ("int" if bits == 32 else "long long") if array.is_table else storage_kind(bits)
    return Buffer(array.name, "global", bits, kind, writable=bool(array.function))


class Context:
    def __init__(self, request: Request, plan: Blueprint) -> None:
        self.request, self.plan = request, plan
        self.buffers = {array.name: _buffer(array) for array in request.arrays}
        self.numbers = [Register(size, "int") for size in request.sizes]
        self.given_scalars = list(self._scalar_parameters())
        bits = request.arrays[0].dtype.bits
        size = max((part.staging.shared_size for part in plan.parts if part.staging), default=0)
        self.tile = Buffer("tile", "shared", bits, storage_kind(bits), size, alignment=128)
        self.shared = [self.tile] * bool(size)
        self.largest = {
            each.operand.name: Buffer(f"{each.operand.name}_amax", "shared", 32, WORD, words)
            for part in plan.parts
            for each, (*_, words) in zip(part.stores, part.reductions, strict=False)
            if words
        }
        """For an output whose blocks no warp holds, the largest magnitude in each."""
        if sum(bool(part.reductions) for part in plan.parts) > 1 and self.largest:
            # Each part then has one output and blocks of threads of its own.
            roomiest = max(self.largest.values(), key=lambda each: each.size)
            self.largest = dict.fromkeys(self.largest, roomiest._replace(name="block_amax"))
        self.shared += dict.fromkeys(self.largest.values())
        names = (each.name for each in (self.tile, *self.shared, *self.parameters))
        self.code = code = Builder(names)
        self.thread = code.integer(THREAD, Call(Position("thread")), 0, plan.threads - 1)
        self.scalars: list[Expression] = []
        self._copies_started = False

    @property
    def parameters(self) -> list[Buffer | Register]:
        return [*self.buffers.values(), *self.numbers, *self.given_scalars]

    def _scalar_parameters(self) -> Iterator[Buffer | Register]:
        for k, stored in enumerate(self.request.scalars):
            if stored is None:
                yield Register(f"scalar{k}", Number(self.request.functions[0].work.bits).kind)
            else:
                kind = DOUBLE_WORD if stored.bits == 64 else storage_kind(stored.bits)
                yield Buffer(f"scalar{k}_at", "global", stored.bits, kind, writable=False)

    def read_scalars(self) -> None:
        for k, (given, stored) in enumerate(
            zip(self.given_scalars, self.request.scalars, strict=True)
        ):
            if isinstance(given, Register) or stored is None:
                self.scalars.append(given)  # type: ignore[arg-type]
                continue
            bits = self.code.define(f"scalar{k}_bits", Call(Load(stored.bits), (Address(given),)))
            element = Held(bits, 0, stored.bits, stored.bits)
            self.scalars.append(self.code.define(f"scalar{k}", self.number(element, stored)))

    def number(self, element: Held, dtype: DType) -> Expression:
        """An element as a number of the type that functions compute in."""
        work = self.request.functions[0].work
        widen = Convert(elementwise(dtype, work), f"convert_{dtype.name}")
        bits = element.value if dtype == work else Call(widen, (element.value,))
        return Call(Number(work.bits), (bits,))

    def lead(self, operand: Operand) -> Value:
        """How many elements a pointer lies past a sector, where that may not be a whole vector."""
        if operand.aligned:
            return 0
        lead = Call(Lead(), (Address(self.buffers[operand.name]),))
        return self.code.integer(
            f"{operand.name}_lead", lead, 0, SECTOR_BYTES // operand.itemsize - 1
        )

    @contextlib.contextmanager
    def items(
        self, count: int, threads: int, *, unroll: bool | int = True, predicated: bool = False
    ) -> Iterator[tuple[Value, Value]]:
        """Deal ``count`` items out to the first ``threads`` threads: yield the thread and step."""
        steps = -(-count // threads)
        busy = min(count, threads)
        unroll = 4 if unroll is True and steps > _LONGEST_UNROLL else unroll
        thread = own = narrowed(self.thread, 0, busy - 1)
        if predicated:  # Idle threads run the arithmetic too, and it must not overflow.
            thread = self.code.let("worker", minimum(self.thread, busy - 1))
        with (
            self.code.when(less(self.thread, busy), predicated=predicated),
            self.code.loop("step", steps, unroll=unroll) as step,
            self.code.when(less(own + threads * step, count), predicated=predicated),
        ):
            yield thread, step

    def read(self, operand: Operand, offset: Value, count: int, *test: Test) -> Call:
        """Where a test is given and fails, zeros."""
        hints, bits = self.plan.hints, count * operand.bits
        hinted = Load(bits, hints.early, hints.policy, hints.prefetch)
        load = hinted if bits >= 8 and not test else Load(bits)
        return Call(load, (Address(self.buffers[operand.name], offset), *test))

    def read_tile(self, offset: Value, count: int, *test: Test) -> Call:
        return Call(Load(count * self.tile.bits), (Address(self.tile, offset), *test))

    def look_up(self, lookup: Lookup, position: Value) -> Value:
        """The index at a position of a table, or -1 if either is out of range."""
        _, table, limit = lookup
        at = Address(self.buffers[table.name], self.code.base(table.address(self.code, [position])))
        exists = Test(tuple(less(position, table.extents[0])))
        found = Call(LookUp(), (at, limit, exists))
        return self.code.integer("index", found, -1, bounds(limit)[1] - 1)

    def stage(self, route: Route, shared: Value, source: Value, count: int) -> None:
        """Start a copy to shared memory, which `finish_staging` completes."""
        bits, to = count * route.operand.bits, Address(self.tile, shared)
        if bits < 32 or not self.plan.target.has("cp.async"):
            self.code.do(Store(bits), to, self.read(route.operand, source, count))
            return
        self._copies_started = True
        start = Address(self.buffers[route.operand.name], source)
        self.code.do(CopyAsync(bits, skips_l1=bits == 128), to, start)

    def finish_staging(self) -> None:
        if self._copies_started:
            self.code.do(AwaitCopies())
        self._copies_started = False
        self.code.do(Barrier())

    def named(self, stem: str, value: Expression, note: str = "") -> Expression:
        """The same value gets the same name, while that is in sight."""
        return self.code.once(value, lambda: self.code.define(stem, value, note))

    def function(self, output: Operand | None) -> Elementwise:
        function = self.request.array(output.name).function if output else None
        assert function is not None
        return function

    def results(
        self, operand: Operand, elements: Sequence[Held], numbers: Sequence[Sequence[Expression]]
    ) -> list[Expression]:
        """The words that an output's function makes of some elements and their operands."""
        name = "convert" if operand.name == "dst" else f"convert_{operand.name}"
        function, sources = hoisted(self.function(operand))

        def column(number: int, source: int | Elementwise) -> Sequence[Expression]:
            if isinstance(source, int):
                return numbers[source]
            factor, zero = Convert(source, f"{name}_factor{number}"), Constant(0)
            rows = zip([zero] * len(elements), *numbers, strict=True)
            bits = (Call(factor, (*row, *self.scalars)) for row in rows)
            return [self.named("factor#", Call(Number(source.work.bits), (b,))) for b in bits]

        columns = [column(*each) for each in enumerate(sources)]
        return converted(function, name, elements, self.scalars, columns)

    def write(self, operand: Operand, offset: Value, elements: Sequence[Held]) -> None:
        """Store one vector of results."""
        self.store(operand, offset, len(elements), self.results(operand, elements, ()))

    def fill(self, operand: Operand, offset: Value, count: int) -> None:
        """Store one vector of the fill value."""
        _, dtype, _, bits, _ = self.request.array(operand.name)
        assert bits is not None
        copies = min(count, max(32 // dtype.bits, 1))
        word = sum(bits << k * dtype.bits for k in range(copies))
        literal = constant_literal(bits, dtype)
        kind = DOUBLE_WORD if dtype.bits == 64 else WORD
        note = f"{copies} times the fill value, {literal}." if copies > 1 else "The fill value."
        fill = self.code.define("fill", Constant(word, kind, "" if copies > 1 else literal), note)
        self.store(operand, offset, count, [fill] * (count // copies))

    def store(
        self, operand: Operand, offset: Value, count: int, pieces: Sequence[Expression]
    ) -> None:
        to = Address(self.buffers[operand.name], offset)
        self.code.do(Store(count * operand.bits), to, *pieces)
