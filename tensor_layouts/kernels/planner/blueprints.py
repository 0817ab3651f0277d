"""A whole plan for a request: its parts, its threads and its hints."""

from __future__ import annotations

from collections.abc import Sequence

from tensor_layouts.hardware.targets import WARP, Target
from tensor_layouts.kernels.plan.blueprint import Blueprint, Hints, Part
from tensor_layouts.kernels.plan.release import can_release
from tensor_layouts.kernels.planner.cost import estimate, is_small, moved_bytes, numbers_of
from tensor_layouts.kernels.planner.design import Choices, designed
from tensor_layouts.kernels.planner.general import general_part, is_plain, splits_sectors
from tensor_layouts.kernels.planner.parts import part_of
from tensor_layouts.kernels.planner.schedule import Schedule
from tensor_layouts.kernels.planner.search import best_schedule
from tensor_layouts.kernels.planner.traffic import spread_for
from tensor_layouts.kernels.problem.problem import Canonical
from tensor_layouts.kernels.problem.request import Request, Style

__all__ = ["from_schedules", "planned"]

_THREADS_FOR_SEVERAL_PARTS = 256


def _hints(style: Style, parts: Sequence[Part], early_blocks: int = 0, prefetch: int = 0) -> Hints:
    if style.plain:
        return Hints()
    small = all(is_small(part.problem, style.target) for part in parts)
    # After an ordinary kernel an early launch gains nothing, and it costs 0.25 microseconds.
    early = style.target.has("early launch") and not small
    evict_last = style.evict_last and style.target.has("cache hints")
    scales = early and any(part.staging and splits_sectors(part) for part in parts)
    # Predicated writes work out their addresses early, which in a larger copy holds up reads.
    moved = sum(moved_bytes(part.problem) for part in parts)
    is_tiny = small and moved < style.target.l2_bytes // 10
    hints = Hints(early, early_blocks * early, prefetch, evict_last, scales)
    return hints._replace(predicated_reads=True, predicated_writes=is_tiny, quick_edges=small)


def _with_policy(hints: Hints, schedule: Schedule, target: Target) -> Hints:
    """How a kernel of one part asks L2 to treat its reads, or else spreads its blocks."""
    problem, size = schedule.problem, target.released_bytes
    if is_small(problem, target):
        # Loads that are each behind a branch would each set the policy up again.
        is_light = schedule.passes <= 2 and not (schedule.vectors.has_edges or problem.fills)
        is_light |= schedule.held
        return hints._replace(names_policy=is_light and target.has("cache hints"))
    if spread := spread_for(schedule, numbers_of(problem)):
        return hints._replace(spread=spread)  # A release could not tell what was read last.
    if size and not hints.evict_last and can_release(problem, size):
        return hints._replace(evict_last=True, released=size)
    return hints


def from_schedules(schedules: Sequence[tuple[Schedule, int]], style: Style) -> Blueprint:
    """Each comes with about its wavefronts, for the estimate."""
    parts = tuple(
        part_of(each, "" if each.problem.fills else str(estimate(each, wavefronts=wavefronts)))
        for each, wavefronts in schedules
    )
    (first, _), *others = schedules
    resident = min(each.resident_blocks for each, _ in schedules)
    early_blocks = (
        0 if others or first.vectors.has_edges else style.target.multiprocessors * resident
    )
    hints = _hints(style, parts, early_blocks, max(each.prefetch for each, _ in schedules))
    if not (others or style.plain):
        hints = _with_policy(hints, first, style.target)
    return Blueprint(parts, first.threads, style.target, hints, resident)


def _from_parts(parts: Sequence[Part], style: Style) -> Blueprint:
    threads = max((route.threads for part in parts for route in part.routes), default=WARP)
    return Blueprint(tuple(parts), threads, style.target, _hints(style, parts))


def planned(request: Request, choices: Choices | None = None) -> Blueprint:
    problems, style = request.parts, request.style
    if choices or not problems:
        parts = [designed(each, choices, style.target) for each in problems if choices]
        return _from_parts(parts, style)
    canonical = [each for each in problems if isinstance(each, Canonical) and is_plain(each)]
    if len(canonical) < len(problems):
        return _from_parts([general_part(each, style.target) for each in problems], style)
    threads = _THREADS_FOR_SEVERAL_PARTS if len(problems) > 1 else None
    return from_schedules([best_schedule(each, style.target, threads) for each in canonical], style)
