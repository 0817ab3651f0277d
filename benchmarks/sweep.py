"""Time many schedules of each case, for benchmarks/cost_model.py to fit.

    python benchmarks/sweep.py draw trials.xz --random 200 --seed 3 --card H200
    python benchmarks/sweep.py time trials.xz timings.jsonl

``draw`` picks the schedules and compiles them, which takes most of the time and needs no GPU.
"""

import collections
import functools
import itertools
import json
import lzma
import math
import multiprocessing
import pickle
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from tensor_layouts.bench.run import rig_for
from tensor_layouts.bench.suite import builtin_cases, parse_suite, random_cases, small_cases
from tensor_layouts.cuda.tuning import choices_of
from tensor_layouts.hardware.targets import target_of
from tensor_layouts.kernels.build import Build
from tensor_layouts.kernels.numerics import elementwise
from tensor_layouts.kernels.planner import cost, search
from tensor_layouts.kernels.planner.arrangement import arrange
from tensor_layouts.kernels.planner.blueprints import from_schedules
from tensor_layouts.kernels.planner.schedule import LaneOrder, Schedule
from tensor_layouts.kernels.planner.tiling import tiling_of
from tensor_layouts.kernels.problem.copies import Copy
from tensor_layouts.kernels.problem.request import Side, Style
from tensor_layouts.runtime.compiler import compile_cubin
from tensor_layouts.runtime.staging import DeviceBuffer

app = typer.Typer(add_completion=False)

ROUNDS, IN_A_GRAPH, REPEATS, SETTLING = 3, 8, 10, 2

STAMP = """
extern "C" __global__ void stamp(uint4* vectors, unsigned long long* nanoseconds) {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  const uint4 v = vectors[threadIdx.x];
  vectors[threadIdx.x] = {v.x + 1, v.y + 1, v.z + 1, v.w + 1};
  if (threadIdx.x == 0) *nanoseconds = now;
}
"""


def request_for(case, card):
    sides = map(Side, ("src", "dst"), case.layouts, (case.src, case.dst))
    style = Style(target_of("sm_90", card))
    return Copy(*sides, elementwise(case.src, case.dst)).request(style=style)


def schedules_of(problem, target, tile):
    """More than the planner proposes, so that a fit shows what it should propose."""
    run = tiling_of(problem, tile, False).dst_run
    widest = min(problem.dst.widest, 1 << run.length.bit_length() - 1)
    widths = {max(widest >> k, 1) for k in range(3)} | {math.gcd(run.grain, run.length, widest)}
    halos = {False, search._can_take_halo(problem, tile)}
    for width, halo, staged in itertools.product(widths, halos, (True, False)):
        plain = Schedule(problem, target, tile, staged, width, halo)
        if staged and not search._can_stage(plain):
            continue
        group, most = search._row_group(plain), 128 // (width * problem.src.itemsize)
        for rows in {1, *(n for n in (2, 3, 4, 8, 16, group) if group % n == 0 and n <= most)}:
            schedule = replace(plain, rows=rows)
            if staged or 24 <= schedule.stores <= 2048:
                passes = (1, 2, 3, 4, 6) if staged else (1, 2)
                yield from (search._with_passes(schedule, n) for n in passes)
                yield from search._thread_counts(schedule)


def drawn(problem, target, count, rng):
    """The planner's choice, its runners-up, and random schedules that favour the cheap ones."""
    best = search.best_schedule(problem, target)[0]
    best = replace(best, order=LaneOrder(), padding=0, swizzle=None)
    chosen = [best, *search.narrower(best), *search.ranked(problem, target)[:6]]
    usual, small = search._tile_bytes(problem, target), cost.is_small(problem, target)
    sizes = (1 << bits for bits in range(8, 16) if usual.start / 4 < 1 << bits < 1.5 * usual.stop)
    tiles = {tile for size in sizes for tile in search._tiles(problem, range(size, 2 * size), 6)}
    tiles |= {*search._tiles(problem, usual)}
    everything = (s for tile in sorted(tiles) for s in schedules_of(problem, target, tile))
    kinds = collections.defaultdict(list)
    for each in sorted(dict.fromkeys(everything), key=cost.total):
        kinds[each.staged, each.width, each.rows, each.sector_aligned].append(each)
    kinds = list(kinds.values())
    behind = [cost.total(kind[0]) - cost.total(kinds[0][0]) for kind in kinds]
    chances = [1 / (gap + (0.15 if small else 0.04)) ** 2 for gap in behind]
    for kind in rng.choices(kinds, chances, k=2 * count):
        schedule = kind[int(rng.expovariate(1 / (2 + len(kind) / 6))) % len(kind)]
        for alternatives in search.ADJUSTMENTS[2:]:
            options = alternatives(schedule)
            schedule = rng.choice([rng.choice(options), *[min(options, key=cost.total)] * 2])
        chosen.append(schedule)
    return list(dict.fromkeys(chosen))[:count]


def compiled(request, schedule):
    """What the fit needs to know of a schedule, its cubin, and its blocks."""
    arranged, wavefronts = arrange(schedule)
    build = Build(request, from_schedules([(arranged, wavefronts)], request.style))
    record = {
        "schedule": choices_of(schedule),
        "wavefronts": wavefronts,
        "early": build.blueprint.hints.early,
        "swizzled": arranged.swizzle is not None,
    }
    return record, compile_cubin(build.source, "sm_90"), build.block_count({})


def trials_of(case, count, card):
    request = request_for(case, card)
    schedules = drawn(request.parts[0], request.style.target, count, random.Random(case.name))
    return case.record(), [compiled(request, schedule) for schedule in schedules]


@app.command()
def draw(
    output: Path,
    suite: Path | None = None,
    random: int = 60,
    seed: int = 0,
    trials: int = 48,
    card: str = "H100",
    small: bool = False,
):
    cases = builtin_cases("small" if small else "workloads")
    cases += small_cases(random, seed) if small else random_cases(random, seed)
    cases += parse_suite(suite.read_text()) if suite else []
    with multiprocessing.Pool() as pool, lzma.open(output, "wb", preset=1) as file:
        pickle.dump(pool.map(functools.partial(trials_of, count=trials, card=card), cases, 1), file)


class Stopwatch:
    """Times several small copies in one graph. The ordinary kernel between them notes the time."""

    def __init__(self, rig):
        self.rig, self.clock, gpu = rig, rig.clock, rig.gpu
        self.stamp = gpu.launcher(gpu.load(compile_cubin(STAMP, gpu.arch), "stamp"), 1, 256)
        self.flush = self.clock.ordinary(2 * gpu.l2_bytes)
        self.vectors, self.stamps = DeviceBuffer(4096), DeviceBuffer(8 * IN_A_GRAPH * REPEATS + 8)

    def seconds(self, works, size, cold):
        """Each work takes an offset into the buffers."""
        step, stream = -(-size // 512) * 512, self.clock.stream
        offsets = itertools.cycle(range(0, self.rig.src.size - step + 1, step) if cold else [0])

        def queue():
            if cold:
                self.flush()
            for k, work in enumerate([*(w for w in works for _ in range(REPEATS)), lambda _: None]):
                self.stamp(stream, (self.vectors.pointer, self.stamps.pointer + 8 * k))
                work(next(offsets))

        stamps = np.zeros(len(works) * REPEATS + 1, np.int64)
        with self.clock.graph_of(queue) as replay:
            self.clock.median(replay, 1, 1)
        self.stamps.download(stamps)
        return np.diff(stamps).reshape(-1, REPEATS)[:, SETTLING:].mean(1) / 1e9

    def shares(self, works, size):
        """Of the first work's speed: the geometric mean of a cold share and a warm one."""
        works, times = [*works, lambda _: None], np.zeros((2, ROUNDS, len(works) + 1))
        for cold, turn in np.ndindex(2, ROUNDS):
            for some in np.array_split(
                np.random.permutation(len(works)), len(works) // IN_A_GRAPH + 1
            ):
                times[cold, turn, some] = self.seconds([works[k] for k in some], size, cold)
        times = np.median(times, 1)
        times = times[:, :-1] - times[:, -1:]
        return np.sqrt((times[:, :1] / times).prod(0)), times.T


def back_to_back(rig, works):
    times = np.zeros((ROUNDS, len(works)))
    for turn in range(ROUNDS):
        for k in np.random.permutation(len(works)):
            times[turn, k] = rig.clock.median(functools.partial(works[k], 0), 6, 1)
    times = np.median(times, 0)
    return times[0] / times, times[:, None]


@app.command()
def time(trials: Path, output: Path):
    by_case = pickle.loads(lzma.decompress(trials.read_bytes()))
    cases = parse_suite("\n".join(json.dumps(case) for case, _ in by_case))
    small = not by_case[0][1][0][0]["early"]
    rig = rig_for(cases, "cold" if small else "back-to-back")
    gpu, stopwatch = rig.gpu, Stopwatch(rig)

    def copy(launch, at):
        launch(rig.clock.stream, (rig.src.pointer + at, rig.dst.pointer + at))

    def memcpy(size, at):
        rig.clock.memcpy(rig.dst.pointer + at, rig.src.pointer + at, size)

    with output.open("w") as log:
        for case, (_, tried) in zip(cases, by_case, strict=True):
            works = [functools.partial(memcpy, case.moved_bytes // 2)]
            for record, cubin, blocks in tried:
                function, threads = gpu.load(cubin, "copy"), record["schedule"]["threads"]
                launch = gpu.launcher(function, blocks, threads, waits=record["early"])
                works.append(functools.partial(copy, launch))
            shares, seconds = (
                stopwatch.shares(works, case.largest_bytes) if small else back_to_back(rig, works)
            )
            for (record, _, _), share, times in zip(tried, shares[1:], seconds[1:], strict=True):
                timing = {"card": gpu.name, "case": case.record(), **record, "share": share}
                timing["seconds"] = [*times]
                print(json.dumps(timing), file=log, flush=True)


if __name__ == "__main__":
    app()
