"""``tune=True``: time the best few schedules on the caller's arrays, and remember the winner."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any

from tensor_layouts.cuda import driver, store
from tensor_layouts.cuda.launch import launcher
from tensor_layouts.kernels.banks import without_conflicts
from tensor_layouts.kernels.build import Build, Request
from tensor_layouts.kernels.planner import ranked
from tensor_layouts.kernels.problem import Problem
from tensor_layouts.kernels.schedule import Schedule

__all__ = ["choices_of", "schedule_from", "self_tuning"]

FORMAT_VERSION = 1
_SHELF = "tuning"
_CANDIDATES = 8
_REPEATS = 5


def _key(request: Request, gpu_name: str) -> str:
    (problem,) = request.parts
    sides = [[side.itemsize, side.aligned] for side in (problem.src, problem.dst)]
    return json.dumps([gpu_name, problem.axes, sides, str(request.function)])


def choices_of(schedule: Schedule) -> dict[str, Any]:
    """What is stored of a schedule. The planner derives the rest."""
    names = "tile", "staged", "width", "sector_aligned", "rows", "threads", "prefetch", "cluster"
    return {name: getattr(schedule, name) for name in names}


def schedule_from(problem: Problem, choices: dict[str, Any]) -> Schedule:
    tuples = {"tile": tuple(choices["tile"]), "cluster": tuple(map(tuple, choices["cluster"]))}
    return Schedule(problem, **{**choices, **tuples})


def remember(request: Request, gpu_name: str, winner: Schedule) -> None:
    record = {"version": FORMAT_VERSION, "schedule": choices_of(winner)}
    store.write(_SHELF, _key(request, gpu_name), json.dumps(record).encode())


def recall(request: Request, gpu_name: str) -> Schedule | None:
    stored = store.read(_SHELF, _key(request, gpu_name))
    record = json.loads(stored) if stored else {}
    if record.get("version") != FORMAT_VERSION:
        return None
    return schedule_from(request.parts[0], record["schedule"])


def self_tuning(request: Request, ordinal: int) -> driver.Launcher:
    """A launcher that picks its kernel when first used. Every trial writes the same result."""
    gpu = driver.device(ordinal)

    @functools.cache
    def launcher_of(schedule: Schedule) -> driver.Launcher:
        return launcher(Build(request, [without_conflicts(schedule)]), {}, ordinal)

    winner = recall(request, gpu.name)
    chosen = launcher_of(winner) if winner else None

    def launch(stream: int, arguments: Sequence[int]) -> None:
        nonlocal chosen
        if chosen is None:
            if gpu.is_capturing(stream):
                raise ValueError(
                    "tune=True cannot time kernels during graph capture; call it before"
                )

            def seconds(schedule: Schedule) -> float:
                return gpu.seconds(
                    lambda: launcher_of(schedule)(stream, arguments), stream, _REPEATS
                )

            fastest = min(ranked(request.parts[0])[:_CANDIDATES], key=seconds)
            remember(request, gpu.name, fastest)
            chosen = launcher_of(fastest)
        chosen(stream, arguments)

    return launch
