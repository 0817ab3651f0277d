"""What holds for the elements of one vector, whatever the thread, the tile and the sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tensor_layouts.core.tables import Table
from tensor_layouts.kernels import ir
from tensor_layouts.kernels.indexing import Atom, Value, divisor, evaluate, split_constant

__all__ = ["edge_test", "rounded_up", "vector_fault"]

_SAMPLES = 256
_MOST_CASES = 1 << 20


def _variables(value: Value) -> Iterator[Atom]:
    for atom in () if isinstance(value, int) else value.terms:
        if not atom.operands:
            yield atom
        for operand in atom.operands:
            yield from _variables(operand)


def vector_fault(offsets: Sequence[Value]) -> str | None:
    """Why offsets may not be consecutive from a multiple of their number; None if they are.

    The expressions show it, or else a visit to every case. Where there are too many for that,
    a sample may still show a fault.
    """
    first, width = offsets[0], len(offsets)
    if divisor(first) % width == 0 and all(offsets[k] - first == k for k in range(width)):
        return None
    atoms = sorted({atom for offset in offsets for atom in _variables(offset)})
    counts = [(atom.high - atom.low) // atom.step + 1 for atom in atoms]
    highest = np.array([min(count, _SAMPLES) for count in counts], np.int64)
    sample = np.random.default_rng(0).integers(highest[:, None], size=(len(atoms), _SAMPLES))
    sample[:, 0] = 0
    if fault := _counterexample(offsets, atoms, sample):
        return fault
    if math.prod(counts) > _MOST_CASES:
        return "cannot be proved contiguous and aligned"
    return _counterexample(offsets, atoms, np.indices(counts).reshape(len(atoms), -1))


def _counterexample(offsets: Sequence[Value], atoms: Sequence[Atom], steps: Table) -> str | None:
    """``steps`` has a row for each variable, and a column for each case."""
    cases = {a.name: a.low + a.step * row for a, row in zip(atoms, steps, strict=True)}
    count, width = steps.shape[1], len(offsets)
    found = np.stack([np.broadcast_to(evaluate(offset, cases), count) for offset in offsets], 1)
    scattered = (found != found[:, :1] + np.arange(width)).any(axis=1)
    wrong = scattered | (found[:, 0] % width != 0)
    if not wrong.any():
        return None
    case = int(wrong.argmax())
    where = ", ".join(f"{name} = {values[case]}" for name, values in cases.items())
    fault = "contiguous" if scattered[case] else f"aligned to {width} elements"
    return f"is not {fault}: {f'for {where} ' if where else ''}it is at {found[case].tolist()}"


def edge_test(
    coordinate: Sequence[Value], extents: Sequence[Value], covered: Sequence[Value]
) -> ir.Condition:
    """Whether a coordinate is inside an array, of which the tiles cover so much.

    Elements that are always on the same side of the edge get equal conditions.
    """
    condition: ir.Condition = []
    for index, extent, reach in zip(coordinate, extents, covered, strict=True):
        if reach != extent:
            varying, constant = split_constant(index)
            grain = math.gcd(divisor(varying), divisor(extent))
            condition += ir.less(index - constant % grain, extent)
    return condition


def rounded_up(extents: Sequence[Value], tile: Sequence[int]) -> list[Value]:
    """What whole tiles cover."""
    return [
        n if divisor(n) % step == 0 else (n + (step - 1)) // step * step
        for n, step in zip(extents, tile, strict=True)
    ]
