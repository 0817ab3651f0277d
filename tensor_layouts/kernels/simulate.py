"""Run a program with NumPy, all threads in step, and report what a GPU would let pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensor_layouts.kernels import ir
from tensor_layouts.kernels.indexing import Value, evaluate

__all__ = ["Integers", "SimulationError", "Threads", "execute", "simulate", "threads_of"]

_THREADS_AT_ONCE = 1 << 16

Integers: TypeAlias = NDArray[np.int64]


class SimulationError(RuntimeError):
    """The kernel races, reads what nothing wrote, or goes out of range or out of alignment."""


class Threads:
    """The threads that reach a statement, and their variables."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables

    def __len__(self) -> int:
        return len(self.variables[ir.THREAD])

    def __getitem__(self, value: Value) -> Integers:
        return np.broadcast_to(evaluate(value, self.variables), len(self))

    def where(self, mask: NDArray[np.bool_]) -> Threads:
        everyone = mask.all()
        return Threads(
            {
                name: value if everyone or np.ndim(value) == 0 else value[mask]
                for name, value in self.variables.items()
            }
        )

    def fail_if(self, wrong: NDArray[np.bool_], problem: str, offsets: Integers) -> None:
        if wrong.any():
            where = np.unravel_index(wrong.argmax(), wrong.shape)
            thread, block = (self.variables[name][where[0]] for name in (ir.THREAD, ir.BLOCK))
            raise SimulationError(
                f"thread {thread} of block {block}: {problem.format(offsets[where])}"
            )


def execute(
    body: Sequence[ir.Statement], threads: Threads
) -> Iterator[tuple[ir.Statement, Threads]]:
    """Follow the control flow, and yield each access and barrier with those who reach it."""
    for statement in body:
        match statement:
            case ir.Let(name, value, low, high):
                values = threads.variables[name] = threads[value]
                threads.fail_if(
                    (values < low) | (values > high), name + " = {} leaves its range", values
                )
            case ir.For(name, count, inner, _):
                for step in range(count):
                    yield from execute(inner, Threads({**threads.variables, name: step}))
            case ir.If(condition, inner, otherwise):
                mask = np.ones(len(threads), bool)
                for a, b in condition:
                    mask &= threads[a] < threads[b]
                for branch, taken in ((inner, mask), (otherwise, ~mask)):
                    if branch and taken.any():
                        yield from execute(branch, threads.where(taken))
            case ir.Stage() | ir.Barrier() | ir.Load() | ir.Prefetch() | ir.Store():
                yield statement, threads


def threads_of(blocks: range, count: int, variables: Mapping[str, int]) -> Threads:
    block, thread = np.divmod(np.arange(blocks.start * count, blocks.stop * count), count)
    return Threads({**variables, ir.BLOCK: block, ir.THREAD: thread})


def _as_bits(buffer: NDArray[Any]) -> NDArray[Any]:
    return buffer.view(f"u{buffer.itemsize}" if buffer.itemsize <= 8 else "V16")


def _places(
    threads: Threads, offset: Value, count: int, size: int, lead: int, space: str
) -> Integers:
    """The elements of one vector for each thread, checked for range and alignment."""
    first = threads[offset]
    outside = (first < 0) | (first + count > size)
    threads.fail_if(outside, f"an access to {space}[{{}}] is out of range 0..{size - 1}", first)
    problem = f"a vector of {count} at {space}[{{}}] is misaligned"
    threads.fail_if((first + lead) % count != 0, problem, first)
    return first[:, None] + np.arange(count)


def _repeats(places: Integers) -> NDArray[np.bool_]:
    """Which threads name a vector that an earlier thread names too."""
    repeated = np.ones(places.shape, bool)
    repeated[np.unique(places[:, 0], return_index=True)[1]] = False
    return repeated


class _SharedMemory:
    """The tiles of some blocks. A write counts as under way until the next barrier."""

    def __init__(self, blocks: range, elements: int, dtype: np.dtype[Any]) -> None:
        self.first_block, self.elements = blocks.start, elements
        self.values = np.zeros(len(blocks) * elements, dtype)
        self.written, self.under_way, self.read = np.zeros((3, len(self.values)), bool)

    def _locate(self, threads: Threads, offset: Value, count: int) -> tuple[Integers, Integers]:
        places = _places(threads, offset, count, self.elements, 0, "tile")
        tiles = threads.variables[ir.BLOCK] - self.first_block
        return places, places + (tiles * self.elements)[:, None]

    def write(self, threads: Threads, offset: Value, values: NDArray[Any]) -> None:
        places, cells = self._locate(threads, offset, values.shape[1])
        racing = self.under_way[cells] | self.read[cells] | _repeats(cells)
        threads.fail_if(racing, "a write to tile[{}] races with another access", places)
        self.values[cells], self.written[cells], self.under_way[cells] = values, True, True

    def load(self, threads: Threads, offset: Value, count: int) -> NDArray[Any]:
        places, cells = self._locate(threads, offset, count)
        threads.fail_if(~self.written[cells], "tile[{}] is read uninitialised", places)
        problem = "a read of tile[{}] races with its write: a barrier is missing"
        threads.fail_if(self.under_way[cells], problem, places)
        self.read[cells] = True
        return self.values[cells]

    def barrier(self, threads: Threads, block_size: int) -> None:
        arrived = np.bincount(threads.variables[ir.BLOCK] - self.first_block)
        if (arrived % block_size).any():
            raise SimulationError("only some threads of a block reach a barrier")
        for flags in (self.under_way, self.read) if self.elements else ():
            flags.reshape(-1, self.elements)[arrived.nonzero()] = False


def simulate(
    program: ir.Program,
    src: NDArray[Any],
    dst: NDArray[Any],
    sizes: Mapping[str, int],
    scalars: Sequence[Any] = (),
) -> None:
    """Run on flat, contiguous buffers. ``dst`` changes only if the whole run is sound."""
    src_lead, dst_lead = (b.ctypes.data % ir.SECTOR_BYTES // b.itemsize for b in (src, dst))
    variables = {**sizes, ir.SRC_LEAD: src_lead, ir.DST_LEAD: dst_lead}
    source, result = _as_bits(src), _as_bits(dst).copy()
    stored = np.zeros(len(dst), bool)
    total, batch = evaluate(program.blocks, sizes), _THREADS_AT_ONCE // program.threads
    for start in range(0, total, batch):
        blocks = range(start, min(start + batch, total))
        everyone = threads_of(blocks, program.threads, variables)
        shared = _SharedMemory(blocks, program.shared_elements, source.dtype)
        for statement, threads in execute(program.body, everyone):
            match statement:
                case ir.Barrier():
                    shared.barrier(threads, program.threads)
                case ir.Stage(to, offset, count):
                    places = _places(threads, offset, count, len(src), src_lead, "src")
                    shared.write(threads, to, source[places])
                case ir.Load(register, "tile", offset, count):
                    threads.variables[register] = shared.load(threads, offset, count)
                case ir.Load(register, "src", offset, count):
                    places = _places(threads, offset, count, len(src), src_lead, "src")
                    threads.variables[register] = source[places]
                case ir.Store(offset, elements):
                    places = _places(threads, offset, len(elements), len(dst), dst_lead, "dst")
                    twice = stored[places] | _repeats(places)
                    threads.fail_if(twice, "a store to dst[{}] races with another", places)
                    stored[places] = True
                    result[places] = _stored_bits(program, threads, elements, scalars)
    _as_bits(dst)[:] = result


def _stored_bits(
    program: ir.Program, threads: Threads, elements: Sequence[ir.Element | None], scalars: Any
) -> Any:
    columns = [threads.variables[element[0]][:, element[1]] for element in elements if element]
    if not columns:
        return program.fill_bits
    bits = np.stack(columns, axis=1)
    return bits if program.function.is_identity else program.function.evaluate(bits, scalars)
