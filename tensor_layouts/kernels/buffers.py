"""`Kernel`: what every generated kernel has. Its arguments are flat buffers, sizes and scalars."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from tensor_layouts.algebra.queries import as_layout_expr, value_range
from tensor_layouts.analysis.image import is_injective
from tensor_layouts.core.composed import ComposedLayout, LayoutHolder
from tensor_layouts.core.layout import Layout, from_modes
from tensor_layouts.core.scalars import as_int, is_power_of_two
from tensor_layouts.dtypes import DType, as_dtype
from tensor_layouts.errors import LayoutError
from tensor_layouts.hardware.targets import VECTOR_BYTES, target_of
from tensor_layouts.kernels.build import Build, build
from tensor_layouts.kernels.device.spaces import described
from tensor_layouts.kernels.ir.index import evaluate
from tensor_layouts.kernels.ir.layouts import extents_of
from tensor_layouts.kernels.ir.symbols import as_value, bind_sizes, parameter_name, symbols_of
from tensor_layouts.kernels.numerics import Elementwise
from tensor_layouts.kernels.plan.blueprint import Hints
from tensor_layouts.kernels.planner.blueprints import planned
from tensor_layouts.kernels.planner.design import Choices, check_shared_bytes
from tensor_layouts.kernels.plans import Plan
from tensor_layouts.kernels.problem.indices import INDEX_TYPES, Indices
from tensor_layouts.kernels.problem.problem import Canonical, Problem
from tensor_layouts.kernels.problem.request import Request, Side, Style
from tensor_layouts.kernels.render.expressions import c_expression
from tensor_layouts.kernels.render.names import is_c_name
from tensor_layouts.runtime.buffers import Buffer, BufferKernel, Variant
from tensor_layouts.runtime.compiler import compile_cubin
from tensor_layouts.runtime.indices import Table
from tensor_layouts.runtime.launch import Launch
from tensor_layouts.tensor import Tensor

__all__ = ["Job", "Kernel", "checked_plan", "placed", "style_of"]

MAX_SPAN_BYTES = 1 << 60


class Job(Protocol):
    """The user's arrays, and what is to be done with them."""

    @property
    def sides(self) -> tuple[Side, ...]:
        """In the order of the kernel's parameters."""

    @property
    def function(self) -> Elementwise:
        """One that takes the kernel's scalars."""

    @property
    def indices(self) -> Indices: ...

    def with_sides(self, sides: Sequence[Side]) -> Job: ...

    def request(
        self, *, by_mode: bool, hints: tuple[tuple[str, int], ...], **options: Any
    ) -> Request: ...


def style_of(arch: str, name: str, plain: bool, evict_last: bool = False) -> Style:
    target = target_of(arch)
    if not is_c_name(name):
        raise ValueError(f"name must be a C identifier that is not reserved, not {name!r}")
    if plain and evict_last:
        raise ValueError("a plain kernel has no cache hints, so it cannot have evict_last")
    return Style(target, name, bool(plain), bool(evict_last))


def checked_plan(plan: Any) -> Plan | None:
    if plan is not None and not isinstance(plan, Plan):
        raise TypeError(f"plan must be a kernel's Plan, not a {type(plan).__name__}")
    return plan


def placed(operand: Any) -> Any:
    """A layout, or a tensor without its storage."""
    layout = as_layout_expr(operand)
    offset = operand.offset if isinstance(operand, Tensor) else 0
    if isinstance(offset, tuple):
        as_int(offset, "a tensor's offset")
    return Tensor(layout, offset) if offset != 0 else layout


class Kernel:
    """Buffers at another alignment than planned get a kernel of their own."""

    def __init__(
        self,
        job: Job,
        style: Style,
        alignment: int,
        plan: Plan | Choices | None = None,
        typical_sizes: Mapping[Any, int] | None = None,
        defaults: tuple[Any, ...] = (),
    ) -> None:
        if not is_power_of_two(as_int(alignment, "alignment")):
            raise ValueError(f"alignment must be a power of two, not {alignment}")
        self._job, self._style, self._given, self._defaults = job, style, plan, defaults
        self._symbols = symbols_of(side.layout for side in job.sides)
        self._hints = _hints(self._symbols, typical_sizes)
        self._builds: dict[tuple[Any, ...], Build] = {}
        self._checked_spans = functools.lru_cache(maxsize=64)(self._spans_at)
        buffers = tuple(
            Buffer(s.name, s.dtype.storage, s.written, INDEX_TYPES * (s.holds == "indices"))
            for s in job.sides
        )
        self._buffers = BufferKernel(buffers, self._spans, self._launch, job.function, self._tables)
        self._untabled = len(buffers) - len(job.indices.tables)
        self._lacks = job.indices.src is None, job.indices.dst is None
        for side in job.sides:
            layout = as_layout_expr(side.layout)
            fixed = _fixed_part(layout) if self._symbols else layout
            offset = _offset(side.layout)
            _span(fixed, offset if isinstance(offset, int) else 0)
            _check_apart(side, fixed)
        self._aligned = (alignment >= VECTOR_BYTES,) * len(buffers)
        scalars, dtypes = (None,) * job.function.scalar_count, [s.dtype for s in job.sides]
        self._default = self._build(self._aligned, scalars, dtypes)
        if not self._symbols:
            self._default.block_count({})

    def _build(
        self, aligned: tuple[bool, ...], scalars: tuple[DType | None, ...], dtypes: Sequence[DType]
    ) -> Build:
        """Of the buffers' types, only the tables' count."""
        aligned = aligned[: self._untabled] + self._aligned[self._untabled :]
        if (key := (aligned, scalars, *dtypes[self._untabled :])) not in self._builds:
            job = self._job.with_sides(
                [
                    side._replace(aligned=is_so, dtype=dtype if k >= self._untabled else side.dtype)
                    for k, (side, is_so, dtype) in enumerate(
                        zip(self._job.sides, aligned, dtypes, strict=True)
                    )
                ]
            )
            given = self._given
            by_mode = isinstance(given, Choices) or (isinstance(given, Plan) and _is_by_mode(given))
            title = "\n".join(
                textwrap.fill(f"{s.name} layout: {described(s.layout)}", 96, subsequent_indent="  ")
                for s in job.sides
            )
            sizes = tuple(map(parameter_name, self._symbols))
            request = job.request(
                by_mode=by_mode,
                hints=self._hints,
                sizes=sizes,
                scalars=scalars,
                style=self._style,
                title=title,
            )
            request = replace(request, parts=tuple(map(_shown, request.parts)))
            if isinstance(given, Plan) and aligned == self._aligned:
                made = _following(request, given)
            elif isinstance(given, Choices):
                made = Build(request, planned(request, given))
            else:
                made = build(request)
            self._builds[key] = made
        return self._builds[key]

    def _spans_at(self, values: tuple[int, ...]) -> list[tuple[int, int]]:
        """The part of each buffer that is used, once the outputs are known to be sound."""
        sizes = dict(zip(self._symbols, values, strict=True))
        variables = dict(zip(map(parameter_name, self._symbols), values, strict=True))
        for needed, room in self._default.request.at_most:
            if evaluate(needed, variables) > evaluate(room, variables):
                raise LayoutError(
                    "no mode of a padded destination, of an operand or of scales may be smaller "
                    f"than the source's, and {c_expression(needed)} exceeds {c_expression(room)} "
                    f"at the sizes {sizes}"
                )
        spans = []
        for side in self._job.sides:
            layout = as_layout_expr(side.layout).subs(sizes)
            low, end = _span(layout, int(evaluate(as_value(_offset(side.layout)), variables)))
            if sizes:
                _check_apart(side, layout)
            per_byte = max(8 // side.dtype.bits, 1)
            spans.append((low // per_byte, -(-end // per_byte)))
        return spans

    def _spans(self, sizes: Mapping[Any, int] | None) -> list[tuple[int, int]]:
        return self._checked_spans(tuple(bind_sizes(self._symbols, sizes).values()))

    def _launch(self, variant: Variant) -> Launch:
        chosen = self._build(variant.aligned, variant.stored, variant.dtypes)
        return chosen.launch(bind_sizes(self._symbols, variant.sizes))

    def _tables(self, sizes: Mapping[Any, int] | None) -> list[Table]:
        job, variables = self._job, bind_sizes(self._symbols, sizes)
        tables: list[Table] = []
        ends = job.sides[0], next(side for side in job.sides if side.written)
        for indexed, side in zip(job.indices, ends, strict=True):
            if indexed:
                counts = *extents_of(indexed.table.layout), extents_of(side.layout)[indexed.axis]
                length, limit = (int(evaluate(count, variables)) for count in counts)
                position = self._untabled + len(tables)
                name, stride = indexed.table.name, indexed.table.layout.stride
                tables.append(Table(position, name, length, limit, stride))
        return tables

    def _with_tables(self, arrays: tuple[Any, ...], src: Any, dst: Any) -> tuple[Any, ...]:
        if len(arrays) != self._untabled or (src is None, dst is None) != self._lacks:
            names = [side.name for side in self._job.sides]
            names[self._untabled :] = (f"{name}=" for name in names[self._untabled :])
            given = [f"{len(arrays)} buffers"]
            given += ["src_index="] * (src is not None) + ["dst_index="] * (dst is not None)
            raise TypeError(f"the kernel takes {', '.join(names)}, and got {', '.join(given)}")
        if src is None and dst is None:
            return arrays
        return *arrays, *(table for table in (src, dst) if table is not None)

    def _simulate(
        self, arrays: Sequence[Any], sizes: Mapping[Any, int] | None, scalars: Any, check: bool
    ) -> None:
        aligned, bits = self._buffers.check_host(arrays, sizes, scalars)
        for table in self._tables(sizes) if check else ():
            table.check(arrays[table.position][np.arange(table.length) * table.stride])
        chosen = self._build(aligned, (None,) * len(bits), [as_dtype(a.dtype) for a in arrays])
        chosen.simulate(arrays, bind_sizes(self._symbols, sizes), bits)

    @property
    def plan(self) -> Plan:
        """The tile, thread layouts, vector widths, shared layout and wavefronts. Print it."""
        return self._default.plan

    @property
    def source(self) -> str:
        """Standalone CUDA C++, for nvcc or NVRTC."""
        return self._default.source

    @property
    def launcher_source(self) -> str:
        """`source`, followed by ``extern "C" cudaError_t launch_NAME(src, dst, ..., stream)``."""
        return self._default.launcher_source

    def compile(self) -> bytes:
        """The cubin for ``arch``, through NVRTC. Needs the ``cuda`` extra, but no GPU."""
        return compile_cubin(self.source, self._style.target.arch)


def _hints(symbols: Sequence[str], given: Mapping[Any, int] | None) -> tuple[tuple[str, int], ...]:
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise TypeError(
            f"typical_sizes must map symbols to values, not be a {type(given).__name__}"
        )
    if unknown := set(map(str, given)) - set(symbols):
        raise LayoutError(
            f"typical_sizes names {min(unknown)}, and the symbols are {list(symbols)}"
        )
    return tuple(bind_sizes(sorted(map(str, given)), given).items())


def _is_by_mode(plan: Plan) -> bool:
    return any(not isinstance(part.problem, Canonical) for part in plan._blueprint.parts)


def _shown(problem: Problem) -> Problem:
    return replace(problem, shows_its_tile=True) if isinstance(problem, Canonical) else problem


def _geometry(problem: Problem) -> Problem:
    return replace(problem, conversion_cost=0, hints=())


def _following(request: Request, plan: Plan) -> Build:
    blueprint, style = plan._blueprint, request.style
    if [_geometry(part.problem) for part in blueprint.parts] != [*map(_geometry, request.parts)]:
        raise LayoutError(
            "the plan was made for other layouts, element sizes or alignments than these:\n"
            + plan._request.title
        )
    hints = blueprint.hints
    if style.evict_last:
        hints = hints._replace(evict_last=True, released=0)
    blueprint = replace(blueprint, hints=Hints() if style.plain else hints)
    if style.target.capability != blueprint.target.capability:
        hints = blueprint.hints.without_hold()
        blueprint = replace(blueprint, target=style.target, hints=hints, resident_blocks=0)
    made = Build(request, blueprint)
    check_shared_bytes(made.plan._program.shared_bytes, style.target)
    return made


def _offset(subject: Any) -> Any:
    return subject.offset if isinstance(subject, LayoutHolder) else 0  # type: ignore[attr-defined]


def _span(layout: Any, offset: int) -> tuple[int, int]:
    """The offsets of a layout, as a half-open range."""
    low, high = value_range(layout) if layout else (-offset, -offset - 1)
    if max(-low, high) * VECTOR_BYTES + abs(offset) >= MAX_SPAN_BYTES:
        at = f" at offset {offset}" if offset else ""
        raise LayoutError(f"{layout}{at} spans more memory than a pointer can")
    return offset + low, offset + high + 1


def _fixed_part(layout: Any) -> Layout:
    """The innermost modes that hold no symbol. What is wrong with them is wrong at any size."""
    while isinstance(layout, ComposedLayout):
        layout = layout.inner
    modes = layout._modes if isinstance(layout, Layout) else ()
    return from_modes([(n, d) for n, d in modes if isinstance(n, int) and isinstance(d, int)])


def _check_apart(side: Side, layout: Any) -> None:
    if side.written and not is_injective(side.distinct(layout)):
        what = "the destination" if side.name == "dst" else side.name
        fault = "overlaps itself"
        if side.holds == "scales":
            what, fault = "the scale layout", "is no block: two blocks share a scale"
        raise LayoutError(f"{what} {as_layout_expr(side.layout)} {fault}, so writes would race")
