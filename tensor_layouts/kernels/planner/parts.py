"""From a schedule's choices to the layouts of a plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tensor_layouts.algebra.coalesce import coalesce
from tensor_layouts.core.composed import ComposedLayout, LayoutExpr
from tensor_layouts.core.layout import Layout, from_modes
from tensor_layouts.core.tuples import prefix_product
from tensor_layouts.kernels.ir.index import split_constant
from tensor_layouts.kernels.plan.blueprint import Part
from tensor_layouts.kernels.plan.routes import Origin, Predicate, Route, Run, dealt
from tensor_layouts.kernels.planner.schedule import AnySwizzle, Schedule
from tensor_layouts.kernels.planner.tiling import SharedRows

__all__ = ["part_of"]

_Digit = tuple[int, int, int]
"""Of an item's number, as (extent, axis, step). The axis after the last is the run."""


def _framed(
    digits: Sequence[_Digit], rank: int, axes: tuple[int, ...]
) -> tuple[Layout, tuple[int, ...], Run]:
    """The layout of some digits, in a frame that holds just what they reach."""
    run = Run(axes, axes[0] if axes else rank)
    placed = [(n, run.mode if k == rank else k, step) for n, k, step in digits if n != 1]
    modes = range(rank + (not axes))
    frame = tuple(math.prod(n for n, mode, _ in placed if mode == k) or 1 for k in modes)
    units = prefix_product(frame)
    return from_modes([(n or 1, step * units[k]) for n, k, step in placed]), frame, run


def _in_shared(route: Route, schedule: Schedule, rows: SharedRows, swizzle: AnySwizzle) -> Route:
    drift, strides = zip(*map(split_constant, rows.strides), strict=True)
    plain = Layout(schedule.tiling.box, strides)
    return replace(
        route,
        origin=route.origin._replace(shared=rows.origin, drift=drift),
        shared=plain if swizzle is None else ComposedLayout(swizzle, plain),
        shared_size=rows.size,
    )


def _staging(schedule: Schedule) -> Route:
    problem, tiling, rank = schedule.problem, schedule.tiling, len(schedule.tile)
    chunk, axes = problem.chunk, tiling.src_run.axes
    rows = [(n, k, 1) for n, k in tiling.staged_rows]
    items: LayoutExpr
    items, frame, run = _framed([(chunk * tiling.chunks_per_row, rank, 1), *rows], rank, axes)
    if tiling.skipped_rows:
        row = chunk * tiling.chunks_per_row
        whole, skipped = tiling.gathered_rows * row, tiling.skipped_rows * row
        kept = coalesce(Layout((whole - skipped, len(items) // whole), (1, whole)))
        items = ComposedLayout(items, kept, offset=skipped)
    route = Route(
        problem.src,
        dealt(items, chunk, schedule.loads, schedule.loading.threads),
        frame,
        Origin(tiling.halo, chunk),
        Predicate(schedule.loads, problem.extents),
        vector=chunk,
        span=chunk,
        run=run,
        held=schedule.held,
    )
    return _in_shared(route, schedule, schedule.shared_rows, schedule.swizzle)


def _store(schedule: Schedule) -> Route:
    tiling, vectors, rank, width = (
        schedule.tiling,
        schedule.vectors,
        len(schedule.tile),
        schedule.width,
    )
    digits = [
        (n, k, step * width if k == rank else step)
        for n, k, step in vectors.item_modes(schedule.order)
    ]
    batch = [(width, rank, 1), (schedule.rows, tiling.row_axis or 0, 1)]
    items, frame, run = _framed([*batch, *digits], rank, tiling.dst_run.axes)
    count = math.prod(n for n, _, _ in digits)
    edge = vectors.edge_grain if vectors.has_edges else 0
    heads = bool(edge and tiling.dst_run.grain % edge)
    return Route(
        schedule.problem.dst,
        dealt(items, width * schedule.rows, count, schedule.threads),
        frame,
        Origin(tiling.halo, vectors.store_grain),
        Predicate(count, schedule.problem.extents, edge, heads),
        vector=width,
        span=width,
        rows=schedule.rows,
        run=run,
    )


def part_of(schedule: Schedule, estimate: str = "") -> Part:
    staging = _staging(schedule) if schedule.staged else None
    dense = staging and _in_shared(staging, schedule, schedule.tiling.unpadded, None)
    stores = (_store(schedule),)
    return Part(
        schedule.problem, schedule.tile, schedule.block_order, staging, stores, estimate, dense
    )
