"""Fit the planner's cost model to the timings of benchmarks/sweep.py.

    python benchmarks/cost_model.py timings.jsonl --card H200

It needs SciPy and no GPU, and prints the weights for tensor_layouts/hardware/weights.py.
With ``--small``, they are those of small copies.
"""

import collections
import json
import statistics
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from sweep import request_for

from tensor_layouts import Swizzle
from tensor_layouts.bench.suite import parse_suite
from tensor_layouts.cuda.tuning import schedule_from
from tensor_layouts.hardware.targets import target_of
from tensor_layouts.kernels.planner import cost

app = typer.Typer(add_completion=False)


class Fit(NamedTuple):
    shared_error: float
    """How much of a case's common error is ignored: choosing well needs only differences."""
    stiffness: float
    """The pull towards the current weights, which keeps those that a sweep says little about."""
    noise: float
    """An error above this counts by its size, and not by its square."""
    sharpness: int
    """How fast a schedule stops mattering as it falls behind its case's best."""


LARGE_FIT, SMALL_FIT = Fit(0.9, 0.005, 0.012, 7), Fit(0.95, 0.001, 0.02, 5)

STEPS, DAMPING = 20, 0.03

UNSEEN = (
    "latency.divisions",
    "latency.run_time_edges",
    "writes.run_time_rows",
    "reads.gaps",
    "occupancy.issue",
    "occupancy.thin_tiles",
)
"""These keep their weights. A sweep has no run-time sizes, slices or `fn`, and few thin tiles."""
UNSEEN_WHEN_SMALL = *UNSEEN, "reads.overfetch"


def timed_schedule(request, record):
    """Any swizzle will do, since the model asks only whether there is one."""
    swizzle = Swizzle(3, 4, 3) if record["swizzled"] else None
    return replace(schedule_from(request, record["schedule"]), swizzle=swizzle)


def predicted(sizes, weights, overlaps):
    """The times, and their derivatives by each weight."""
    rest, instructions = sizes @ (weights * ~overlaps), sizes @ (weights * overlaps)
    times = cost.overlapped(rest, instructions)
    shares = np.where(overlaps, instructions[:, None], rest[:, None]) / times[:, None]
    return times, sizes * shares ** (cost.SHARPNESS - 1)


def fitted(cases, current, overlaps, is_kept, how):
    """By Gauss and Newton's method, with no weight below zero. A case is (sizes, times)."""
    from scipy.optimize import nnls

    weights, pull = current, np.diag(np.where(is_kept, 1e3, how.stiffness / (current + 0.01)))
    for _ in range(STEPS):
        equations = []
        for sizes, times in cases:
            guesses, slopes = predicted(sizes, weights, overlaps)
            rows = np.column_stack([slopes, times - guesses])
            rows -= how.shared_error * np.average(rows, 0, times**-8)
            # Schedules near the best matter most, and so do slow ones that the model takes for it.
            hopes = np.minimum(times, guesses - guesses.min() + times.min())
            trust = (times.min() / hopes) ** how.sharpness / times
            equations.append(
                rows * (trust / np.maximum(abs(rows[:, -1]) / how.noise, 1) ** 0.5)[:, None]
            )
        stacked = np.vstack(equations)
        slopes, errors = stacked[:, :-1], stacked[:, -1]
        damping = np.diag(DAMPING * np.linalg.norm(slopes, axis=0))
        wanted = np.hstack([slopes @ weights + errors, pull @ current, damping @ weights])
        weights = nnls(np.vstack([slopes, pull, damping]), wanted)[0]
    return weights


@app.command()
def fit(timings: list[Path], card: str = "H100", small: bool = False):
    """The fit starts from the weights of ``card``."""
    table = getattr(target_of("sm_90", card), "small_weights" if small else "weights")
    by_case = collections.defaultdict(list)
    for line in (line for path in timings for line in path.read_text().splitlines()):
        record = json.loads(line)
        by_case[record["card"], parse_suite(json.dumps(record["case"]))[0]].append(record)
    found_by_case = {}
    for (timed_on, case), records in by_case.items():
        request = request_for(case, timed_on)
        found = [
            cost.terms(timed_schedule(request, r), wavefronts=r["wavefronts"]) for r in records
        ]
        found_by_case[timed_on, case] = found, np.array([1 / r["share"] for r in records])
    names = sorted(
        {name for found, _ in found_by_case.values() for terms in found for name in terms}
    )
    groups = [
        (case, np.array([[*(terms.get(name, 0) for name in names), 1] for terms in found]), times)
        for (_, case), (found, times) in found_by_case.items()
    ]
    current = np.array([*(table.by_term.get(name, 0) for name in names), table.base])
    overlaps = np.array([name.startswith("instructions.") for name in [*names, "base"]])
    how, unseen = (SMALL_FIT, UNSEEN_WHEN_SMALL) if small else (LARGE_FIT, UNSEEN)
    is_kept = np.isin([*names, "base"], unseen)
    weights = fitted([group[1:] for group in groups], current, overlaps, is_kept, how)
    print(f"Weights({weights[-1]:.4f}, {{")
    for name, weight in zip(names, weights, strict=False):
        if weight >= 0.0001:
            print(f'    "{name}": {weight:.4f},')
    print("})")
    shares = collections.defaultdict(list)
    for case, sizes, times in groups:
        chosen = predicted(sizes, weights, overlaps)[0].argmin()
        shares[case.group].append(1 / times[[0, chosen, times.argmin()]])
    print("# geometric mean / worst of: the planner as timed, these weights, the best timed")
    for group, rows in shares.items():
        columns = zip(*rows, strict=True)
        print(f"# {group}:", *(f"{statistics.geometric_mean(c):.3f}/{min(c):.3f}" for c in columns))


if __name__ == "__main__":
    app()
