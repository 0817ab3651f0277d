"""What each instruction does, as the PTX manual describes it. A float is held as its bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensor_layouts.hardware.targets import SECTOR_BYTES, WARP
from tensor_layouts.kernels.ir import instructions as ops
from tensor_layouts.kernels.simulator.machine import Site, run
from tensor_layouts.kernels.simulator.memory import cells_of, words_of
from tensor_layouts.kernels.simulator.threads import Integers

__all__: list[str] = []


def _rows(pieces: list[Any], count: int) -> Any:
    """Words, double words and vectors, side by side as a row of words for each thread."""
    columns = [np.ascontiguousarray(piece).view(np.uint32).reshape(count, -1) for piece in pieces]
    return np.concatenate(columns, axis=1)


@run.register
def _(instruction: ops.Position, site: Site) -> Any:
    threads = site.threads
    return threads.numbers if instruction.of == "thread" else threads.blocks + threads.first_block


@run.register
def _(instruction: ops.Lead, site: Site) -> Any:
    memory, _ = site.place()
    return site.threads[memory.lead % (8 * SECTOR_BYTES // memory.bits)]


@run.register
def _(instruction: ops.WordOf, site: Site) -> Any:
    return site.values()[0][:, instruction.index]


@run.register
def _(instruction: ops.Field, site: Site) -> Any:
    shifted = site.values()[0] >> instruction.shift
    return shifted & instruction.mask if instruction.mask else shifted


@run.register
def _(instruction: ops.Pick, site: Site) -> Any:
    bits = 32 // len(instruction.places)
    pairs = enumerate(zip(site.values(), instruction.places, strict=True))
    return sum((word >> bits * place & (1 << bits) - 1) << bits * k for k, (word, place) in pairs)


@run.register
def _(instruction: ops.Pack, site: Site) -> Any:
    fields = [field << instruction.bits * k for k, field in enumerate(site.values())]
    return np.bitwise_or.reduce(fields)


@run.register
def _(instruction: ops.Interleave, site: Site) -> Any:
    pairs = zip(site.values(), instruction.halves, strict=True)
    low, high = (word >> 4 * half & 0x0F0F0F0F for word, half in pairs)
    return low | high << 4


@run.register
def _(instruction: ops.Join, site: Site) -> Any:
    return _rows(site.values(), len(site.threads)).view(np.uint64)[:, 0]


@run.register
def _(instruction: ops.Maximum, site: Site) -> Any:
    a, b = (np.ascontiguousarray(word).view(f"u{instruction.bits // 8}") for word in site.values())
    return np.maximum(a, b).view(np.uint32)


@run.register
def _(instruction: ops.Number | ops.Bits, site: Site) -> Any:
    return site.values()[0]


@run.register
def _(instruction: ops.Convert, site: Site) -> Any:
    function, count = instruction.function, instruction.count
    values, width = site.values(), 1 + function.operand_count
    scalars, word = values[count * width :], f"u{max(function.dst.itemsize, 4)}"
    results = []
    for k in range(count):
        element, *operands = values[k * width : (k + 1) * width]
        bits = function.apply(element.astype(f"u{function.src.itemsize}"), [*operands, *scalars])
        results.append(bits.astype(word) << k * function.dst.bits)
    return np.bitwise_or.reduce(results)


@run.register
def _(instruction: ops.Shuffle, site: Site) -> Any:
    site.threads.in_warps("a shuffle")
    (word, lane), own = site.values(), np.arange(len(site.threads))
    return word[own ^ lane if instruction.butterfly else own - own % WARP + lane % WARP]


@run.register
def _(instruction: ops.Load, site: Site) -> Any:
    return words_of(_loaded(site, 0, instruction.bits), site.place()[0].bits)


def _loaded(site: Site, number: int, bits: int) -> Any:
    """The cells at an argument's address, or zeros where the test after it fails."""
    inside = site.test(number + 1)
    there = site.where(inside)
    memory, offsets = there.place(number)
    cells = np.zeros((len(inside), bits // memory.bits), memory.cells.dtype)
    if inside.any():
        cells[inside] = memory.load(there.threads, offsets, bits // memory.bits)
    return cells


@run.register
def _(instruction: ops.Store, site: Site) -> None:
    (memory, offsets), words = site.place(), _rows(site.values(1), len(site.threads))
    values = cells_of(words, memory.bits, instruction.bits // memory.bits)
    memory.store(site.threads, offsets, values)


@run.register
def _(instruction: ops.LookUp, site: Site) -> Any:
    (limit, exists), bits = site.values(1), site.place()[0].bits
    stored = _loaded(site._replace(given=site.given[::2]), 0, bits)
    index = stored[:, 0].view(f"i{bits // 8}").astype(np.int64)
    return np.where(exists & (index >= 0) & (index < limit), index, -1)


@run.register
def _(instruction: ops.AtomicMax, site: Site) -> None:
    memory, offsets = site.place()
    memory.raise_to(site.threads, offsets, *site.values(1))


@run.register
def _(instruction: ops.Prefetch | ops.Release, site: Site) -> None:
    memory, offsets = site.place()
    memory.places(site.threads, offsets, 1)


@run.register
def _(instruction: ops.AwaitPreviousKernel, site: Site) -> None:
    """Kernels are simulated one at a time."""


@run.register
def _(instruction: ops.KeepOrder, site: Site) -> None:
    """Statements run in order here anyway."""


@run.register
def _(instruction: ops.Barrier, site: Site) -> None:
    site.machine.order.barrier(site.threads)


@run.register
def _(instruction: ops.CopyAsync, site: Site) -> None:
    values, (memory, offsets) = _loaded(site, 1, instruction.bits), site.place()
    cells = memory.locate(site.threads, offsets, values.shape[1])
    memory.write(site.threads, cells, values, finished=False)
    site.machine.copies.start(site.threads, memory, cells)


@run.register
def _(instruction: ops.AwaitCopies, site: Site) -> None:
    site.machine.copies.commit(site.threads)
    site.machine.copies.wait(site.threads)


def _matrix_rows(site: Site, name: str, count: int) -> tuple[Site, Any, Integers]:
    """The lanes whose addresses count, with their memory and their rows' cells."""
    site.threads.in_warps(name)
    givers = site.where(site.threads.numbers % WARP < 8 * count)
    memory, offsets = givers.place()
    return givers, memory, memory.locate(givers.threads, offsets, 128 // memory.bits)


@run.register
def _(instruction: ops.LoadMatrices, site: Site) -> Any:
    givers, memory, cells = _matrix_rows(site, "ldmatrix", instruction.count)
    memory.read(givers.threads, cells)
    rows = words_of(memory.cells[cells], memory.bits)
    matrices = rows.view(np.uint16).reshape(-1, instruction.count, 8, 8)
    matrices = matrices.swapaxes(2, 3) if instruction.transposed else matrices
    # Lane n has the two halves from 2n on of each matrix.
    words = np.ascontiguousarray(matrices).view(np.uint32).reshape(-1, instruction.count, WARP)
    by_lane = words.swapaxes(1, 2).reshape(-1, instruction.count)
    return by_lane if instruction.count > 1 else by_lane[:, 0]


@run.register
def _(instruction: ops.StoreMatrices, site: Site) -> None:
    givers, memory, cells = _matrix_rows(site, "stmatrix", instruction.count)
    words = _rows(site.values(1), len(site.threads)).reshape(-1, WARP, instruction.count)
    matrices = np.ascontiguousarray(words.swapaxes(1, 2)).view(np.uint16).reshape(-1, 8, 8)
    matrices = matrices.swapaxes(1, 2) if instruction.transposed else matrices
    rows = np.ascontiguousarray(matrices).reshape(-1, 8).view(np.uint32)
    memory.write(givers.threads, cells, cells_of(rows, memory.bits, cells.shape[1]))
