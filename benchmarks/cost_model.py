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


LARGE_FIT, SMALL_FIT = Fit(0.7, 0.1, 0.012, 8), Fit(0.95, 0.0005, 0.03, 2)

UNSEEN_WHEN_SMALL = "latency.divisions", "reads.gaps", "reads.overfetch", "writes.run_time_rows"
"""They keep their weights: a sweep has no run-time sizes, and no slices with gaps."""


def timed_schedule(request, record):
    """Any swizzle will do, since the model asks only whether there is one."""
    swizzle = Swizzle(3, 4, 3) if record["swizzled"] else None
    return replace(schedule_from(request, record["schedule"]), swizzle=swizzle)


@app.command()
def fit(timings: list[Path], card: str = "H100", small: bool = False):
    """The fit starts from the weights of ``card``."""
    from scipy.optimize import nnls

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
    shared, stiffness, noise, sharpness = SMALL_FIT if small else LARGE_FIT
    sizes = np.vstack([s - shared * np.average(s, 0, t**-8) for _, s, t in groups])
    times = np.hstack([t - shared * np.average(t, 0, t**-8) for _, _, t in groups])
    # Schedules near their case's best matter most, and outliers count by their distance.
    trust = np.hstack([(t.min() / t) ** 3 / t for _, _, t in groups])
    current = np.array([*(table.by_term.get(name, 0) for name in names), table.base])
    pull = np.diag(stiffness / (current + 0.01))
    for _ in range(12):
        equations = np.vstack([sizes * trust[:, None], pull])
        weights = nnls(equations, np.hstack([times * trust, pull @ current]))[0]
        # So do slow ones that the model takes for the best.
        hopes = [(t, s @ weights - (s @ weights).min() + t.min()) for _, s, t in groups]
        importance = np.hstack(
            [(t.min() / np.minimum(t, hope)) ** sharpness / t for t, hope in hopes]
        )
        trust = importance / np.sqrt(np.maximum(abs(sizes @ weights - times) / noise, 1))
    print(f"Weights({weights[-1]:.4f}, {{")
    for name, weight in zip(names, weights, strict=False):
        weight = table.by_term[name] if small and name in UNSEEN_WHEN_SMALL else weight
        if weight >= 0.0001:
            print(f'    "{name}": {weight:.4f},')
    print("})")
    shares = collections.defaultdict(list)
    for case, sizes, times in groups:
        shares[case.group].append(
            (1 / times[0], 1 / times[(sizes @ weights).argmin()], 1 / times.min())
        )
    print("# geometric mean / worst of: the planner as timed, these weights, the best timed")
    for group, rows in shares.items():
        columns = zip(*rows, strict=True)
        print(f"# {group}:", *(f"{statistics.geometric_mean(c):.3f}/{min(c):.3f}" for c in columns))


if __name__ == "__main__":
    app()
