"""`Plan`: what a kernel does and why, for people to read."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tensor_layouts.analysis.wavefronts import WavefrontReport
from tensor_layouts.core.composed import LayoutExpr
from tensor_layouts.core.display import Drawable
from tensor_layouts.kernels.accesses import measure
from tensor_layouts.kernels.cost import estimate
from tensor_layouts.kernels.expressions import c_expression
from tensor_layouts.kernels.indexing import Value
from tensor_layouts.kernels.lower import block_count
from tensor_layouts.kernels.problem import Side
from tensor_layouts.kernels.schedule import Schedule

__all__ = ["Plan", "grid_text"]

_IDLE_THREADS = 32


@dataclass(frozen=True)
class Plan(Drawable):
    """How a kernel moves its data. Print it to see the tile, the layouts and the estimate.

    Axes are those of the canonical problem, in order of destination stride. With ``fill``,
    the attributes describe the first part that copies.
    """

    _parts: tuple[Schedule, ...]

    @property
    def strategy(self) -> str:
        """``"direct"`` (registers only), ``"staged"`` (through shared memory) or ``"empty"``."""
        return "empty" if not self._parts else "staged" if self._parts[0].staged else "direct"

    @property
    def tile(self) -> tuple[int, ...]:
        """The extents of one block's tile."""
        return self._parts[0].tile if self._parts else ()

    @property
    def threads(self) -> int:
        """The threads in a block."""
        return self._parts[0].threads if self._parts else _IDLE_THREADS

    @property
    def shared(self) -> LayoutExpr | None:
        """The tile's layout in shared memory, or None if it passes through none."""
        return self._parts[0].shared if self._parts else None

    @property
    def _shared_element_bytes(self) -> int:
        """With ``shared``, all that `viz.plans` reads."""
        return self._parts[0].problem.src.itemsize if self._parts else 0

    @functools.cached_property
    def wavefronts(self) -> tuple[int, int]:
        """The shared-memory wavefronts of the first block, and the ideal number."""
        return (0, 0) if self.shared is None else measure(self._parts[0])

    @functools.cached_property
    def unswizzled_wavefronts(self) -> tuple[int, int]:
        """The same, were the shared layout neither swizzled nor padded."""
        if self.shared is None:
            return 0, 0
        return measure(replace(self._parts[0], swizzle=None, padding=0))

    @functools.cached_property
    def reports(self) -> tuple[WavefrontReport, ...]:
        """For a design of your own, the colliding lanes of its shared writes and reads."""
        return ()

    def __str__(self) -> str:
        parts = ["\n".join(self._describe(part)) for part in self._parts]
        return "\n\n".join(parts) or "nothing to copy"

    def __repr__(self) -> str:
        return str(self)

    def _describe(self, part: Schedule) -> Iterator[str]:
        for label, text in self._rows(part):
            yield textwrap.fill(text, 96, initial_indent=f"{label:13}", subsequent_indent=" " * 15)

    def _rows(self, part: Schedule) -> Iterator[tuple[str, str]]:
        problem = part.problem
        src_size, dst_size = problem.src.itemsize, problem.dst.itemsize
        extents, src_strides, dst_strides = zip(*problem.axes, strict=True)
        how = "staged through shared memory" if part.staged else "direct, through registers"
        yield "strategy", "fill" if problem.fills else how
        yield "axes", _listed(extents)
        if not problem.fills:
            yield "source", _side(problem.src, src_strides)
        yield "destination", _side(problem.dst, dst_strides)
        yield "tile", _listed(part.tile) + (f" and a halo of {part.halo}" if any(part.halo) else "")
        yield "grid", grid_text(block_count(part), part.threads)
        if part.staged:
            chunk, run = problem.chunk * src_size, part.src_run.length * src_size
            yield "loads", f"{chunk} bytes each, in runs of {run}"
            yield "writer", f"{part.writer}, item to (row, chunk)"
            yield "shared", f"{part.shared}, {part.shared_elements * src_size} bytes"
            yield "wavefronts", "{} in a block; the ideal is {}".format(*measure(part))
        yield "reader", f"{part.reader}, item to (row, vector)"
        edges = "; single elements at the edges" if part.has_edges else ""
        run = part.dst_run.length * dst_size
        yield (
            "stores",
            f"{part.rows} of {part.width * dst_size} bytes an item, in runs of {run}{edges}",
        )
        if not problem.fills:
            cost = estimate(part, wavefronts=measure(part).actual)
            causes = ", ".join(f"{cause} {lost:.1%}" for cause, lost in cost._asdict().items())
            yield (
                "estimate",
                f"{1 / cost.total:.2f} of memcpy on a large array; extra time: {causes}",
            )


def grid_text(blocks: Value, threads: int) -> str:
    return f"{c_expression(blocks)} block{'s' * (blocks != 1)} of {threads} threads"


def _listed(values: Sequence[Value]) -> str:
    return f"({', '.join(map(c_expression, values))})"


def _side(side: Side, strides: Sequence[Value]) -> str:
    text = f"strides {_listed(strides)}"
    if side.origin != 0:
        text += f" from {c_expression(side.origin)}"
    for function, shift in side.outers:
        text += f", then {function}" + (f" + {shift}" if shift else "")
    return text if side.aligned else f"{text}, at any alignment"
