"""Rows that start and end anywhere: halos, row ends, lane orders, and whole sectors."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from support.copies import Copy, compiled

from tensor_layouts import Layout
from tensor_layouts.kernels import banks, copy_kernel, ir
from tensor_layouts.kernels.accesses import measure
from tensor_layouts.kernels.build import Build
from tensor_layouts.kernels.lower import block_count, lower
from tensor_layouts.kernels.operands import problems
from tensor_layouts.kernels.planner import narrower, with_rows
from tensor_layouts.kernels.problem import Side
from tensor_layouts.kernels.schedule import Schedule
from tensor_layouts.kernels.simulate import execute, threads_of


def permuted(extents, src_order, signs=None):
    """A dense destination, and a source whose axes lie in ``src_order``, fastest first."""
    strides, step = [0] * len(extents), 1
    for k in src_order:
        strides[k], step = step * (signs[k] if signs else 1), step * extents[k]
    return Layout(tuple(extents), tuple(strides)), Layout(tuple(extents))


def odd_copy(seed):
    """A staged copy with any tile, not only one that the planner would propose."""
    rng = random.Random(seed)
    while True:
        extents = [rng.choice([2, 3, 4, 5, 7, 12, 33, 47, 131]) for _ in range(rng.randint(2, 5))]
        if not 600 <= math.prod(extents) <= 20_000:
            continue
        signs = [rng.choice([1, 1, 1, -1]) for _ in extents]
        layouts = permuted(extents, rng.sample(range(len(extents)), len(extents)), signs)
        leads = tuple(rng.choice([0, rng.randrange(32)]) for _ in range(2))
        copy = Copy(
            *layouts, rng.choice(["uint8", "uint8", "uint16", "uint32"]), leads=leads, seed=seed
        )
        [problem] = copy.request.parts
        whole = rng.randrange(len(problem.extents))
        tile = tuple(
            n if k < whole else rng.choice([1, n, rng.randint(1, n)])
            for k, n in enumerate(problem.extents)
        )
        schedule = Schedule(problem, tile, True, problem.dst.widest, threads=rng.choice([64, 160]))
        run, sector = schedule.dst_run, ir.SECTOR_BYTES // problem.dst.itemsize
        if run.length < sector or schedule.shared_elements > 8000:
            continue
        continues = tile[run.axes[-1]] != problem.extents[run.axes[-1]]
        halo = bool(continues and run.grain % sector and rng.random() < 0.75)
        schedule = with_rows(replace(schedule, sector_aligned=halo))
        schedule = rng.choice([schedule, *narrower(schedule)])
        lanes, across = rng.choice([*banks._orders(schedule)])
        schedule = replace(banks.without_conflicts(schedule), lanes=lanes, across=across)
        copy.build = Build(copy.request, [schedule])
        return copy


@pytest.fixture(scope="module")
def copies():
    return [odd_copy(seed) for seed in range(120)]


def test_any_tile_and_lane_order_in_the_simulator(copies):
    for copy in copies:
        assert copy.simulated() == copy.expected, (copy.seed, copy.build.plan)


def test_the_text_under_gxx(copies):
    kernels = compiled(copies[:16])
    for copy in copies[:16]:
        assert copy.on_host(kernels)[0] == copy.expected, (copy.seed, copy.build.plan)


def test_the_copies_cover_each_feature(copies):
    schedules = [copy.build.schedules[0] for copy in copies]
    features = {
        "spaced rows": lambda s: s.across and s.across[1] > 1,
        "groups of lanes": lambda s: s.lanes,
        "long rows": lambda s: not s.sector_aligned and s.store_grain > s.width,
        "a trimmed halo": lambda s: s.unread,
        "one across a source run": lambda s: s.unread and s.feeding != s.dst_run.axes,
        "one along a source run": lambda s: any(s.halo[k] for k in s.src_run.axes),
    }
    counts = {name: sum(bool(has(s)) for s in schedules) for name, has in features.items()}
    assert min(counts.values()) >= 3, counts


def bytes_schedule(layouts, tile, *, halo, lanes=None):
    [problem] = problems(*layouts, Side(1), Side(1), pads=False, cost=0)
    return Schedule(problem, tile, True, 16, halo, lanes=lanes)


def writes_to_each_sector(schedule):
    """How many warp-wide stores touch each sector of the destination."""
    threads, sectors = threads_of(range(block_count(schedule)), schedule.threads, {}), []
    for statement, active in execute(lower((schedule,)), threads):
        if isinstance(statement, ir.Store):
            warps = active.variables[ir.BLOCK] * 32 + active.variables[ir.THREAD] // ir.WARP
            places = active[statement.offset] // ir.SECTOR_BYTES
            sectors.append(np.unique([warps, places], axis=1)[1])
    return np.bincount(np.concatenate(sectors)).tolist()


@pytest.mark.parametrize("lanes", [None, 4])
def test_with_a_halo_only_the_ends_of_rows_share_a_sector(lanes):
    schedule = bytes_schedule(permuted((365, 64), (1, 0)), (128, 64), halo=True, lanes=lanes)
    ends = {row * 365 // 32 for row in range(64) if row % 32}
    assert schedule.grid == (3, 1)
    assert writes_to_each_sector(schedule) == [1 + (k in ends) for k in range(365 * 2)]


def test_groups_of_lanes_do_not_split_the_sectors_of_a_long_row():
    layouts = Layout((787, 16), (16, 1)), Layout((787, 16), (1, 803))
    counts = writes_to_each_sector(bytes_schedule(layouts, (787, 16), halo=False, lanes=4))
    ends = {(row * 803 + at) // 32 for row in range(16) for at in (0, 786)}
    assert {count for k, count in enumerate(counts) if k not in ends} == {1}


def test_a_halo_reads_only_the_rows_that_it_needs():
    schedule = bytes_schedule(permuted((131, 3, 6, 20), (1, 3, 2, 0)), (131, 3, 1, 20), halo=True)
    assert schedule.loads == (131 + 31) * schedule.chunks_per_row


def test_a_vector_divides_once_for_each_axis_boundary():
    source = copy_kernel(*permuted((73, 3584, 1465), (2, 1, 0)), "uint8").source
    gather = source.partition("// Gather")[2].partition("write<")[0]
    assert gather.count("tile[") >= 8
    assert gather.count("(position, ") <= 2 and " / " not in gather


def test_spacing_a_warps_rows_removes_conflicts_that_no_swizzle_can():
    schedule = bytes_schedule(permuted((1026, 280), (1, 0)), (128, 256), halo=True)
    arranged = banks.without_conflicts(schedule)
    neighbours = [replace(arranged, across=None, swizzle=s) for s in banks._searched(arranged)]
    assert 1.5 * measure(arranged).actual < min(measure(s).actual for s in neighbours)
