"""The end of a large copy: its last blocks release the lines that L2 was asked to keep."""

from __future__ import annotations

from typing import cast

from tensor_layouts.core.scalars import ceil_div
from tensor_layouts.kernels.ir.index import Value, digits, dot, less, minimum, narrowed
from tensor_layouts.kernels.ir.instructions import Release
from tensor_layouts.kernels.ir.program import Address
from tensor_layouts.kernels.lower.context import Context
from tensor_layouts.kernels.plan.release import last_lines
from tensor_layouts.kernels.problem.problem import Canonical

__all__ = ["release"]

_LINES_FOR_A_THREAD = 2
"""With 1, some blocks release lines that others have yet to read. More delay the kernel's end."""


def release(context: Context, block: Value) -> None:
    code, plan, (part,) = context.code, context.plan, context.plan.parts
    problem, blocks = cast(Canonical, part.problem), cast(int, plan.blocks)
    boxes = last_lines(part, plan.hints.released)
    total = sum(lines.total for lines in boxes)
    helpers = min(ceil_div(total, _LINES_FOR_A_THREAD * plan.threads), blocks)
    threads, start = helpers * plan.threads, 0
    code.comment("The last blocks release the source's lines that were read last.")
    with (
        code.when(less(blocks - helpers - 1, block)),
        code.loop("turn", ceil_div(total, threads), unroll=False) as turn,
    ):
        from_end = blocks - 1 - narrowed(block, blocks - helpers, blocks - 1)
        number = code.let("line", (from_end + turn * helpers) * plan.threads + context.thread)
        for lines in boxes:
            with code.when(less(start - 1, number) + less(number, start + lines.total)):
                own = narrowed(number, start, start + lines.total - 1) - start
                along, *row = digits(own, [lines.in_a_row, *(n for n, _ in lines.rows)])
                offset = minimum(along * lines.step, lines.length - 1) + lines.origin
                offset = offset + dot(row, (stride for _, stride in lines.rows))
                offset = code.let("held", offset, wide=problem.needs_wide_offsets)
                code.do(Release(), Address(context.buffers[problem.src.name], offset))
            start += lines.total
