"""`Plan`: what a kernel does and why, for people to read and to change."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tensor_layouts.algebra.queries import as_layout_expr
from tensor_layouts.analysis.banks import count_wavefronts
from tensor_layouts.analysis.wavefronts import WavefrontReport, shared_wavefronts
from tensor_layouts.atoms import as_count
from tensor_layouts.core.composed import LayoutExpr
from tensor_layouts.core.display import Drawable
from tensor_layouts.errors import LayoutError
from tensor_layouts.hardware.targets import WARP
from tensor_layouts.kernels.device.spaces import described
from tensor_layouts.kernels.ir.index import Value
from tensor_layouts.kernels.ir.program import Program
from tensor_layouts.kernels.lower.kernel import lower
from tensor_layouts.kernels.plan.blueprint import Blueprint, Hints, Part
from tensor_layouts.kernels.plan.reductions import Reduction
from tensor_layouts.kernels.plan.routes import Route
from tensor_layouts.kernels.planner import changes
from tensor_layouts.kernels.planner.design import check_shared_bytes, shared_accesses_of
from tensor_layouts.kernels.problem.operands import Mapped, Operand, Strided
from tensor_layouts.kernels.problem.problem import Canonical, sample_sizes
from tensor_layouts.kernels.problem.request import Request
from tensor_layouts.kernels.render.expressions import c_expression
from tensor_layouts.kernels.render.wrapping import wrapped
from tensor_layouts.kernels.simulator.kernel import shared_accesses

__all__ = ["Plan", "grid_text"]

_KEEP: Any = type("Keep", (), {"__repr__": lambda _: "..."})()


class Wavefronts(NamedTuple):
    actual: int
    ideal: int


@dataclass(frozen=True, repr=False)
class Plan(Drawable):
    """How a kernel moves its data: the layouts that it follows. Print it to see them.

    Its axes are the layouts' top-level modes, or for a plain copy the fewest axes that both
    sides share, in order of destination stride. With ``fill``, the attributes describe the first
    part that copies.
    """

    _blueprint: Blueprint
    _request: Request = field(compare=False)

    @functools.cached_property
    def _program(self) -> Program:
        return lower(self._request, self._blueprint)

    @property
    def _first(self) -> Part | None:
        return next(iter(self._blueprint.parts), None)

    @property
    def strategy(self) -> str:
        """``"direct"`` (registers only), ``"staged"`` (through shared memory) or ``"empty"``."""
        return "empty" if not self._first else "staged" if self._first.staging else "direct"

    @property
    def tile(self) -> tuple[int, ...]:
        """The extents of one block's tile."""
        return self._first.tile if self._first else ()

    @property
    def threads(self) -> int:
        """The threads in a block."""
        return self._blueprint.threads

    @property
    def tv(self) -> dict[str, LayoutExpr]:
        """For each array with threads of its own, (thread, value) to an index in the tile."""
        return {r.operand.name: r.tv for r in self._first.routes} if self._first else {}

    @property
    def shared(self) -> LayoutExpr | None:
        """The tile's layout in shared memory, or None if it passes through none."""
        staging = self._first and self._first.staging
        return as_layout_expr(staging.shared) if staging else None

    @property
    def _shared_element_bytes(self) -> int:
        """With ``shared``, all that `viz.plans` reads."""
        return max(self._request.arrays[0].dtype.itemsize, 1)

    @functools.cached_property
    def reports(self) -> tuple[WavefrontReport, ...]:
        """For a design of your own, the colliding lanes of its shared writes and reads."""
        part = self._first
        if not (part and part.staging) or part.staging.run or part.staging.operand.bits < 8:
            return ()
        if any(route.rows > 1 or route.predicate.items % route.threads for route in part.routes):
            return ()
        if any(route.reads[0].slots for route in part.stores):
            return ()
        size = part.staging.operand.itemsize
        cost = functools.partial(shared_wavefronts, part.staging.shared, element_bytes=size)
        return tuple(map(cost, shared_accesses_of(part)))

    @functools.cached_property
    def wavefronts(self) -> Wavefronts:
        """The shared-memory wavefronts of the first block, and the ideal number."""
        counts = [(report.wavefronts, report.ideal) for report in self.reports]
        if self._first and self._first.staging and not counts:
            bits, banks = self._first.staging.operand.bits, self._blueprint.target.banks
            sizes = dict.fromkeys(self._request.sizes, 1) | sample_sizes(self._first.problem)
            for offsets, width, load in shared_accesses(self._program, sizes):
                addresses = offsets.reshape(-1, WARP) * bits // 8
                counts.append(
                    count_wavefronts(addresses, max(width // 8, 1), load=load, banks=banks)
                )
        return Wavefronts(sum(actual for actual, _ in counts), sum(ideal for _, ideal in counts))

    @functools.cached_property
    def unswizzled_wavefronts(self) -> Wavefronts:
        """The same, were the shared layout neither swizzled nor padded."""
        dense = self._first and self._first.dense
        return self.replace(shared=dense.shared).wavefronts if dense else Wavefronts(0, 0)

    def replace(
        self,
        *,
        tile: Any = _KEEP,
        threads: int = _KEEP,
        tv: Mapping[str, Any] = _KEEP,
        shared: Any = _KEEP,
    ) -> Plan:
        """A plan for ``copy_kernel(..., plan=)`` with other layouts. One that cannot work raises.

        ``tile`` plans the rest anew, and ``threads`` deals the same work out to that many.
        ``tv`` has a thread-value layout for each array that it names. ``shared=None`` leaves
        shared memory out. They apply in this order.
        """
        blueprint, part = self._blueprint, self._first
        if part is None:
            raise LayoutError("this plan has nothing to copy, so it has nothing to replace")
        others, target = blueprint.parts[1:], blueprint.target
        count = self.threads if threads is _KEEP else as_count(threads, "the number of threads")
        if tile is not _KEEP:
            part = changes.with_tile(part, tile, count, target)
        if threads is not _KEEP:
            part, *others = (changes.with_threads(each, count) for each in (part, *others))  # type: ignore[assignment]
        if tv is not _KEEP:
            if not isinstance(tv, Mapping):
                raise TypeError(f"tv must map an array's name to a layout, as {list(self.tv)}")
            part = changes.with_tvs(part, tv, target)
        if shared is not _KEEP:
            part = changes.with_shared(part, shared)
        check_shared_bytes(part.shared_bytes, target)
        parts = part, *others
        count = max(route.threads for each in parts for route in each.routes)
        fits_as_many = (
            count == self.threads and part.shared_bytes <= blueprint.parts[0].shared_bytes
        )
        resident = blueprint.resident_blocks * fits_as_many
        return Plan(
            replace(blueprint, parts=parts, threads=count, resident_blocks=resident), self._request
        )

    def __str__(self) -> str:
        parts = ["\n".join(self._describe(part)) for part in self._blueprint.parts]
        return "\n\n".join(parts) or "nothing to copy"

    def __repr__(self) -> str:
        return str(self)

    def _describe(self, part: Part) -> Iterator[str]:
        for label, text in self._rows(part):
            yield from wrapped(f"{label:12} {text}", 96, " " * 15)

    def _rows(self, part: Part) -> Iterator[tuple[str, str]]:
        problem, halo = part.problem, part.stores[0].origin.halo
        how = "staged through shared memory" if part.staging else "direct, through registers"
        yield "strategy", "fill" if problem.fills else how
        yield "axes", _listed(problem.extents)
        if isinstance(problem, Canonical):
            for operand in problem.operands:
                yield _ROLES.get(operand.name, operand.name), _placement(operand)
        for operand in problem.operands:
            if operand.lookup:
                axis, table, _ = operand.lookup
                yield "index", f"axis {axis} of {operand.name} is looked up in {table.name}"
        turns = f"; a block takes {_listed(part.turns)} of them, twice" * (set(part.turns) != {1})
        yield "tile", _listed(part.tile) + f" and a halo of {halo}" * any(halo) + turns
        yield "grid", grid_text(part.blocks, self.threads)
        if staging := part.staging:
            yield from _route("loads", staging, part.tile)
            yield (
                "shared",
                f"{described(staging.shared)}, {part.shared_bytes} bytes" + _drift(staging),
            )
        if part.staging and part is self._first:
            for number, report in enumerate(self.reports):
                verdict, *lanes = report.summary.splitlines()
                count = part.stores[number - 1].reads[0].width if number else part.staging.vector
                size = _bytes(count * part.staging.operand.bits)
                yield "  reads" if number else "  writes", f"{size} each; {verdict}"
                yield from (("", line) for line in lanes)
            yield "wavefronts", "{} in a block; the ideal is {}".format(*self.wavefronts)
        for number, route in enumerate(part.stores):
            yield from _route("stores", route, part.tile)
            for reduction in part.reductions[number : number + 1]:
                yield "  scales", _reduction(problem.outputs[number].block, reduction)
        if part is self._first and (hints := ", ".join(_hints(self._blueprint.hints))):
            yield "hints", hints
        if part.estimate:
            yield "estimate", part.estimate


_ROLES = {"src": "source", "dst": "destination"}


def grid_text(blocks: Value, threads: int) -> str:
    return f"{c_expression(blocks)} block{'s' * (blocks != 1)} of {threads} threads"


def _listed(values: Sequence[Value]) -> str:
    return f"({', '.join(map(c_expression, values))})"


def _bytes(bits: int) -> str:
    return f"{bits} bits" if bits < 8 else f"{bits // 8} byte{'s' * (bits > 8)}"


def _placement(operand: Operand) -> str:
    if isinstance(operand, Mapped):
        return described(operand.layout)
    assert isinstance(operand, Strided)
    text = f"strides {_listed(operand.strides)}"
    if operand.origin != 0:
        text += f" from {c_expression(operand.origin)}"
    for function, shift in operand.remaps:
        text += f", then {function}" + f" + {c_expression(shift)}" * (shift != 0)
    return text if operand.aligned else f"{text}, at any alignment"


def _drift(staging: Route) -> str:
    drift = staging.origin.drift
    return f"; the strides grow by {_listed(drift)}" * any(more != 0 for more in drift)


def _route(label: str, route: Route, tile: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    text = f"{_bytes(route.vector * route.operand.bits)} each"
    if route.vector < route.span and route.vector < route.operand.longest_vector:
        text += f", as vectors of {_bytes(route.span * route.operand.bits)} do not stay whole"
    text += f", in {route.rows} rows at a time" * (route.rows > 1)
    yield label, text + "; single elements at the edges" * bool(route.predicate.edge)
    frame = "the tile" if route.frame == tile else str(route.frame)
    if route.run and route.frame != tile:
        frame += f", whose mode {route.run.mode} counts along a row of {route.operand.name}"
    yield f"  {route.operand.name} tv", f"{route.tv}, into {frame}"


def _reduction(block: Sequence[Value], reduction: Reduction) -> str:
    stages = [f"{min(map(len, reduction.groups))} values in a thread"]
    stages += [f"{1 << len(reduction.lanes)} lanes by shuffles"] * bool(reduction.lanes)
    stages += ["shared memory"] * bool(reduction.shared_words)
    return f"one for each {_listed(block)}, from {', then '.join(stages)}"


def _hints(hints: Hints) -> Iterator[str]:
    if hints.early:
        yield "may start early"
    if hints.prefetch:
        yield f"reads bring {hints.prefetch} bytes into L2"
    if hints.spread:
        yield f"consecutive blocks spread along axis {hints.spread.axis}"
    if hints.scales:
        yield "L2 fetches the scales' sectors ahead"
    if hints.evict_last:
        yield "L2 evicts the source last" + ", until the copy ends" * bool(hints.released)
