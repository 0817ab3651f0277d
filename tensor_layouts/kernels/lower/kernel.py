"""A whole kernel: which block takes which tile, and what comes before the tiles."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tensor_layouts.hardware.targets import LARGEST_GRID
from tensor_layouts.kernels.ir.index import Condition, Value, bounds, digits, less, narrowed
from tensor_layouts.kernels.ir.instructions import (
    AwaitPreviousKernel,
    CopyAsync,
    Load,
    Position,
    Store,
)
from tensor_layouts.kernels.ir.layouts import apply
from tensor_layouts.kernels.ir.program import (
    BLOCK,
    Address,
    Buffer,
    Call,
    Comment,
    Grid,
    Let,
    Program,
    Statement,
    calls_in,
    pruned,
    walk,
)
from tensor_layouts.kernels.lower.context import Context
from tensor_layouts.kernels.lower.elements import ElementTile
from tensor_layouts.kernels.lower.prelude import prelude
from tensor_layouts.kernels.lower.release import release
from tensor_layouts.kernels.lower.runs import RunTile
from tensor_layouts.kernels.lower.scales import ScaledTile
from tensor_layouts.kernels.plan.blueprint import Blueprint, Part
from tensor_layouts.kernels.problem.request import Request

__all__ = ["lower"]


def lower(request: Request, plan: Blueprint) -> Program:
    context = Context(request, plan)
    code, most = context.code, min(bounds(plan.blocks)[1], LARGEST_GRID)
    block = code.integer(BLOCK, Call(Position("block")), 0, max(most - 1, 0))
    for part in plan.parts:
        for operand in part.problem.operands if part.stores[0].run else ():
            context.lead(operand)
    start = len(code.statements)
    context.read_scalars()
    end = len(code.statements)
    _parts(context, block)
    if plan.hints.released:
        release(context, block)
    setup, scalars, tiles = (
        code.statements[:start],
        code.statements[start:end],
        code.statements[end:],
    )
    # What needs no memory is worked out while the previous kernel ends.
    count = next((k for k, each in enumerate(tiles) if not _is_index_or_note(each)), len(tiles))
    while count and isinstance(tiles[count - 1], Comment):
        count -= 1
    waits = [Call(AwaitPreviousKernel())] * plan.hints.early
    early = prelude(plan, block, tiles[count:])
    body = pruned((*setup, *tiles[:count], *early, *waits, *scalars, *tiles[count:]))[0]
    accesses = _accesses(body)
    parameters = tuple(
        _with_alignment(each, plan, accesses) if isinstance(each, Buffer) else each
        for each in context.parameters
    )
    arch = 10 * plan.target.capability
    grid = Grid(plan.blocks, plan.threads, plan.resident_blocks, arch, request.at_most)
    return Program(request.style.name, "", parameters, body, tuple(context.shared), grid)


def _is_index_or_note(statement: Statement) -> bool:
    return isinstance(statement, Comment) or (
        isinstance(statement, Let) and not any(calls_in(statement))
    )


def _parts(context: Context, block: Value) -> None:
    """Each part gets its own range of blocks."""
    code, parts = context.code, context.plan.parts
    first: Value = 0
    for part in parts:
        before_next = [] if part is parts[-1] else less(block, first + part.blocks)
        with code.when(less(first - 1, block) + before_next):
            own = narrowed(block, bounds(first)[0], bounds(first + part.blocks)[1] - 1) - first
            with _tile_numbers(context, part, code.let("part_block", own, low=0)) as numbers:
                by_element = ScaledTile if part.reductions else ElementTile
                (RunTile if part.stores[0].run else by_element)(context, part, numbers).copy()
        first = first + part.blocks


@contextlib.contextmanager
def _tile_numbers(context: Context, part: Part, block: Value) -> Iterator[list[Value]]:
    """The block's tile along each axis. The last group on an axis may have blocks to spare."""
    code, spread = context.code, context.plan.hints.spread
    tiles: list[Value] = [0] * len(part.tile)
    steps: list[Value] = [1] * len(tiles)
    radices = [code.let(f"tiles{k}", radix, low=1) for k, radix in part.order[:-1]]
    for (k, radix), digit in zip(part.order, digits(block, [*radices, 1]), strict=False):
        tiles[k], steps[k] = tiles[k] + digit * steps[k], steps[k] * radix
    exists: Condition = []
    for k, count in enumerate(part.grid):
        grouped = sum(axis == k for axis, _ in part.order) > 1
        note = f"Consecutive blocks take a group of tiles along axis {k}." * grouped
        tiles[k] = code.let(f"tile{k}", tiles[k], note=note)
        if steps[k] != count and any(axis == k for axis, _ in part.order):
            exists += less(tiles[k], count)
        tiles[k] = narrowed(tiles[k], 0, max(bounds(count)[1] - 1, 0))
    with code.when(exists):
        if spread and (order := spread.order(part.tile, part.grid)):
            note = "Consecutive blocks take tiles far apart, to keep all memory stacks busy."
            moved = apply(code, order, tiles[spread.axis])
            tiles[spread.axis] = code.let(f"spread{spread.axis}", moved, note=note)
        yield tiles


def _accesses(body: tuple[Statement, ...]) -> set[tuple[str, int]]:
    """Each buffer's name, with the bits of each access to it."""
    # A load is named, or else is what a store writes.
    calls = (getattr(each, "value", each) for each in walk(body))
    return {
        (at.buffer.name, call.instruction.bits)
        for outer in calls
        if isinstance(outer, Call)
        for call in (outer, *outer.arguments[1:2])
        if isinstance(call, Call) and isinstance(call.instruction, Load | Store | CopyAsync)
        for at in call.arguments[:2]
        if isinstance(at, Address)
    }


def _with_alignment(buffer: Buffer, plan: Blueprint, accesses: set[tuple[str, int]]) -> Buffer:
    """That of its widest access, unless the kernel looks at the pointer to place its vectors."""
    operands = (operand for part in plan.parts for operand in part.problem.operands)
    bits = [8, buffer.bits]
    if all(operand.aligned for operand in operands if operand.name == buffer.name):
        bits += [width for name, width in accesses if name == buffer.name]
    return buffer._replace(alignment=max(bits) // 8)
