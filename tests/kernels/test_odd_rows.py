"""Rows that start and end anywhere: halos, row ends, lane orders, and whole sectors."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from support.copies import Copy, built, compiled, plain_request
from support.traces import touches

from tensor_layouts import Layout, parse
from tensor_layouts.hardware.targets import SECTOR_BYTES
from tensor_layouts.kernels import copy_kernel
from tensor_layouts.kernels.planner import arrangement, cost, search
from tensor_layouts.kernels.planner.schedule import LaneOrder, Schedule
from tensor_layouts.kernels.planner.search import narrower, with_rows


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
        target, threads = copy.request.style.target, rng.choice([64, 160])
        schedule = Schedule(problem, target, tile, True, problem.dst.widest, threads=threads)
        run, sector = schedule.tiling.dst_run, SECTOR_BYTES // problem.dst.itemsize
        if run.length < sector or schedule.shared_rows.size > 8000:
            continue
        continues = tile[run.axes[-1]] != problem.extents[run.axes[-1]]
        halo = bool(continues and run.grain % sector and rng.random() < 0.75)
        schedule = with_rows(replace(schedule, sector_aligned=halo))
        schedule = rng.choice([schedule, *narrower(schedule)])
        order = rng.choice([*arrangement._orders(schedule)])
        copy.schedules = [replace(arrangement.arrange(schedule)[0], order=order)]
        return copy


@pytest.fixture(scope="module")
def copies():
    return [odd_copy(seed) for seed in range(120)]


def test_any_tile_and_lane_order_in_the_simulator(copies):
    for copy in copies:
        assert copy.simulated() == copy.expected, (copy.seed, copy.build.plan)


def test_any_tile_takes_a_shared_layout_with_xor_strides():
    function = parse("(128,2,2,2):(^1,^144,^288,^512)")
    copies = [odd_copy(seed) for seed in range(24)]
    for copy in copies:
        copy.schedules = [replace(copy.schedules[0], swizzle=function)]
        assert copy.build.plan.shared.outer == function
        assert copy.simulated() == copy.expected, (copy.seed, copy.build.plan)
    kernels = compiled(copies[:3])
    assert all(copy.on_host(kernels)[0] == copy.expected for copy in copies[:3])


def test_the_text_under_gxx(copies):
    kernels = compiled(copies[:16])
    for copy in copies[:16]:
        assert copy.on_host(kernels)[0] == copy.expected, (copy.seed, copy.build.plan)


def test_a_tile_in_dynamic_shared_memory_under_gxx():
    copy = odd_copy(1145)
    assert copy.build.program.dynamic_shared_bytes
    assert copy.on_host(compiled([copy]))[0] == copy.expected


def test_the_copies_cover_each_feature(copies):
    schedules = [copy.schedules[0] for copy in copies]
    features = {
        "spaced rows": lambda s: s.order.row_spacing and s.order.row_spacing[1] > 1,
        "groups of lanes": lambda s: s.order.lanes,
        "stretches of one row": lambda s: s.order.stretches > 1,
        "long rows": lambda s: not s.sector_aligned and s.vectors.store_grain > s.width,
        "a trimmed halo": lambda s: s.tiling.skipped_rows,
        "one across a source run": lambda s: (
            s.tiling.skipped_rows and s.tiling.gathered_axes != s.tiling.dst_run.axes
        ),
        "one along a source run": lambda s: any(s.tiling.halo[k] for k in s.tiling.src_run.axes),
    }
    counts = {name: sum(bool(has(s)) for s in schedules) for name, has in features.items()}
    assert min(counts.values()) >= 3, counts


def bytes_schedule(layouts, tile, *, halo, lanes=None):
    request = plain_request(*layouts, "uint8")
    target, order = request.style.target, LaneOrder(lanes)
    return Schedule(request.parts[0], target, tile, True, 16, halo, order=order)


def build_of(schedule):
    request = plain_request(Layout(1), Layout(1), "uint8")
    return built(replace(request, parts=(schedule.problem,)), schedule)


def writes_to_each_sector(schedule):
    """How many warp-wide stores touch each sector of the destination."""
    program, sectors = build_of(schedule).program, []
    for _, buffer, threads, offsets in touches(program, range(program.grid.blocks)):
        if buffer == "dst":
            warps, places = threads.ids // 32, offsets // SECTOR_BYTES
            sectors.append(np.unique([warps, places], axis=1)[1])
    return np.bincount(np.concatenate(sectors)).tolist()


@pytest.mark.parametrize("lanes", [None, 4])
def test_with_a_halo_only_the_ends_of_rows_share_a_sector(lanes):
    schedule = bytes_schedule(permuted((365, 64), (1, 0)), (128, 64), halo=True, lanes=lanes)
    ends = {row * 365 // 32 for row in range(64) if row % 32}
    assert schedule.tiling.grid == (3, 1)
    assert writes_to_each_sector(schedule) == [1 + (k in ends) for k in range(365 * 2)]


def test_groups_of_lanes_do_not_split_the_sectors_of_a_long_row():
    layouts = Layout((787, 16), (16, 1)), Layout((787, 16), (1, 803))
    counts = writes_to_each_sector(bytes_schedule(layouts, (787, 16), halo=False, lanes=4))
    ends = {(row * 803 + at) // 32 for row in range(16) for at in (0, 786)}
    assert {count for k, count in enumerate(counts) if k not in ends} == {1}


def test_a_halo_reads_only_the_rows_that_it_needs():
    schedule = bytes_schedule(permuted((131, 3, 6, 20), (1, 3, 2, 0)), (131, 3, 1, 20), halo=True)
    assert schedule.loads == (131 + 31) * schedule.tiling.chunks_per_row


def test_a_slow_copy_looks_past_the_shortlist_for_a_tile_that_splits_no_sector():
    request = plain_request(*permuted((9, 7, 7, 76, 8, 1327), (5, 2, 0, 3, 1, 4)), "uint8")
    problem, target = request.parts[0], request.style.target
    best = search.ranked(problem, target, hopeful=True)[0]
    tiles = {each.tile for each in search.proposals(problem, target)}
    assert cost.total(best) == min(cost.total(search.ranked(problem, target, t)[0]) for t in tiles)
    assert cost.terms(best)["writes.many_split"] < 1e-4


def test_a_vector_divides_once_for_each_axis_boundary():
    source = copy_kernel(*permuted((73, 3584, 1465), (2, 1, 0)), "uint8").source
    gather = source.partition("// Gather")[2].partition("write<")[0]
    assert gather.count("tile[") >= 8
    assert gather.count("(position, ") <= 2 and " / " not in gather


def test_spacing_a_warps_rows_removes_conflicts_that_no_swizzle_can():
    schedule = bytes_schedule(permuted((1026, 280), (1, 0)), (128, 256), halo=True)
    arranged, _ = arrangement.arrange(schedule)
    order = arranged.order._replace(row_spacing=None)
    others = [replace(arranged, order=order, swizzle=s) for s in arrangement._searched(arranged)]
    best, *neighbours = (build_of(each).plan.wavefronts[0] for each in (arranged, *others))
    assert 1.5 * best < min(neighbours)


def test_stretches_of_a_tiles_only_row_remove_such_conflicts_too():
    schedule = bytes_schedule(permuted((126, 384), (1, 0)), (126, 128), halo=False)
    arranged, _ = arrangement.arrange(schedule)
    orders = (order for order in arrangement._orders(schedule) if order.stretches == 1)
    others = [replace(arranged, order=order) for order in orders]
    best, *uncut = (build_of(each).plan.wavefronts[0] for each in (arranged, *others))
    assert 1.5 * best < min(uncut)
