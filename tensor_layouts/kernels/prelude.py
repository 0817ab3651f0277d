"""What a kernel may do while the one before it is still running: bring its source into L2.

DRAM would otherwise idle while that kernel's last blocks end. L2 is coherent, so a line that is
written after it was fetched is still read right.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensor_layouts.kernels import ir
from tensor_layouts.kernels.indexing import variable
from tensor_layouts.kernels.lower import LARGEST_GRID, lower
from tensor_layouts.kernels.schedule import Schedule

__all__ = ["prelude"]

_MULTIPROCESSORS = 132


def _prefetches(body: Sequence[ir.Statement]) -> tuple[ir.Statement, ...]:
    """The same control flow, with a prefetch for each read of the source and no other access."""
    kept: list[ir.Statement] = []
    for statement in body:
        match statement:
            case ir.Let():
                kept.append(statement)
            case ir.Stage(source=offset) | ir.Load(space="src", offset=offset):
                kept.append(ir.Prefetch(offset))
            case ir.For(name, count, inner, unroll) if found := _prefetches(inner):
                kept.append(ir.For(name, count, found, unroll))
            case ir.If(condition, inner) if found := _prefetches(inner):
                kept.append(ir.If(condition, found))
    return () if all(isinstance(statement, ir.Let) for statement in kept) else tuple(kept)


def prelude(schedules: tuple[Schedule, ...]) -> tuple[ir.Statement, ...]:
    """Empty unless the kernel moves whole vectors only. Others are slow enough to compile."""
    if len(schedules) != 1 or schedules[0].has_edges:
        return ()
    [schedule], body = schedules, lower(schedules)
    counts = {
        statement.count
        for statement in ir.walk(body)
        if isinstance(statement, ir.Stage)
        or (isinstance(statement, ir.Load) and statement.space == "src")
    }
    if counts != {ir.VECTOR_BYTES // schedule.problem.src.itemsize}:
        return ()
    block = variable(ir.BLOCK, 0, LARGEST_GRID - 1)
    starts_early = ir.less(block, _MULTIPROCESSORS * schedule.resident_blocks)
    return (
        ir.Comment("The first blocks may start before the previous kernel ends."),
        ir.If(tuple(starts_early), _prefetches(body)),
    )
