"""What a plan must have, whatever tile and threads it takes."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from support.copies import built, plain_request, random_copy, row_major
from support.cuda_shim import HostKernels, Mapped
from support.traces import calls, touches
from support.views import DTYPES

from tensor_layouts import ComposedLayout, Layout, Swizzle, parse
from tensor_layouts.analysis.banks import count_wavefronts
from tensor_layouts.kernels import copy_kernel
from tensor_layouts.kernels.build import Build
from tensor_layouts.kernels.ir import instructions as ops
from tensor_layouts.kernels.ir import program as ir
from tensor_layouts.kernels.lower.runs import _loose_pieces
from tensor_layouts.kernels.plan.spread import Spread
from tensor_layouts.kernels.planner.schedule import Schedule

SIDE = 8192


def access_bytes(kernel):
    """The widths of the accesses to global memory."""
    return {
        call.instruction.bits // 8
        for call in calls(kernel._default.program)
        if isinstance(call.instruction, ops.Load | ops.Store | ops.CopyAsync)
        and any(isinstance(a, ir.Address) and a.buffer.space == "global" for a in call.arguments)
    }


def wavefronts_of(log, *, load):
    """Of one block's accesses, where the k-th of each thread belong to one instruction."""
    [width], threads = set(log[:, 1].tolist()), log[:, 2]
    turns = np.arange(len(log)) - np.searchsorted(threads, threads)
    lanes = np.full((turns.max() + 1, 1024), -1)
    lanes[turns, threads] = log[:, 0]
    warps = lanes.reshape(-1, 32)
    return np.array(count_wavefronts(warps[warps.max(axis=1) >= 0], width, load=load))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_square_transpose_is_staged_with_full_vectors_and_no_conflict(dtype):
    kernel = copy_kernel(row_major(SIDE, SIDE), Layout((SIDE, SIDE)), dtype)
    plan, (actual, ideal) = kernel.plan, kernel.plan.wavefronts
    assert (plan.strategy, access_bytes(kernel)) == ("staged", {16})
    assert plan.unswizzled_wavefronts[0] > actual == ideal > 0
    buffers = (Mapped(SIDE * SIDE, dtype) for _ in range(2))
    ran = HostKernels({"copy": kernel.source}).run("copy", range(1), plan.threads, *buffers)
    counted = wavefronts_of(ran.tile_stores, load=False) + wavefronts_of(ran.tile_loads, load=True)
    assert counted.tolist() == [ideal, ideal]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("src", "dst"),
    [
        (Layout(1 << 24), Layout(1 << 24)),
        (Layout((128, 32, 2048), (1, 128 * 2048, 128)), Layout((128, 32, 2048))),
        (Layout((4096, 4096), (1, 4160)), Layout((4096, 4096))),
    ],
)
def test_a_shared_fast_axis_is_direct_with_full_vectors(src, dst, dtype):
    kernel = copy_kernel(src, dst, dtype)
    assert (kernel.plan.strategy, kernel.plan.shared) == ("direct", None)
    assert access_bytes(kernel) == {16}
    assert "__shared__" not in kernel.source and "__syncthreads" not in kernel.source


def offsets_reached(program, body, blocks):
    """Of the source, and the kinds of instruction that were run."""
    found = touches(program, blocks, body)
    offsets = {offset for each in found if each.buffer == "src" for offset in each.offsets.tolist()}
    return offsets, {type(each.instruction) for each in found}


@pytest.mark.parametrize("src", [row_major(8200, 8200), Layout((8200, 8200), (1, 8208))])
def test_before_it_waits_a_kernel_only_prefetches_what_its_first_blocks_read(src):
    kernel = copy_kernel(src, Layout((8200, 8200)), "float32")
    program = kernel._default.program
    wait = program.body.index(ir.Call(ops.AwaitPreviousKernel()))
    prelude = program.body[:wait]
    rest = (*(s for s in prelude if isinstance(s, ir.Let)), *program.body[wait:])
    read, _ = offsets_reached(program, rest, range(130))
    assert offsets_reached(program, prelude, range(130)) == (read, {ops.Prefetch})
    assert offsets_reached(program, prelude, range(9000, 9002)) == (set(), set())
    early = kernel.source.partition('extern "C"')[2].partition("await_previous_kernel")[0]
    assert "prefetch(" in early and not re.search(r"read<|write<|copy_async|dst\[", early)


def test_a_small_copy_with_a_run_time_length_divides_by_no_run_time_number():
    def divides(length):
        layouts = parse("(L,4096):(4096,1)"), parse("(L,4096):(1,L)")
        kernel = copy_kernel(*layouts, "bf16", typical_sizes={"L": length})
        return bool(re.search(r"block [/%]", kernel.source))

    assert not divides(100) and divides(1 << 16)


@pytest.mark.filterwarnings("error")
def test_typical_sizes_may_leave_nothing_to_copy():
    copy = random_copy("symbolic", 5027)
    assert "floor(S0/2)" in str(copy.src_layout.shape)
    typical = {symbol: 1 if str(symbol) in ("S0", "S1") else n for symbol, n in copy.sizes.items()}
    copy = replace(copy)
    copy.kernel = copy_kernel(*copy.tensors, copy.dtype, typical_sizes=typical)
    assert copy.simulated_by_kernel() == copy.expected


def test_a_small_copy_names_the_default_policy_unless_it_is_plain():
    layouts = row_major(256, 256), Layout((256, 256)), "f16"
    assert "evict_unchanged" in copy_kernel(*layouts).source
    for options in ({"plain": True}, {"arch": "sm_75"}, {"evict_last": True}):
        assert "evict_unchanged" not in copy_kernel(*layouts, **options).source


def branches(kernel):
    """How many there are before a tile's barrier, and after it."""
    halves = kernel.source.partition("// Copy the aligned chunks")[2].split("__syncthreads")
    return [len(re.findall(r"if \([^;]*?\) \{", half)) for half in halves]


def transpose_in_tiles(rows, columns, *, halo=False):
    request = plain_request(row_major(rows, columns), Layout((rows, columns)), "f16")
    return built(request, Schedule(request.parts[0], request.style.target, (64, 32), True, 8, halo))


def test_a_ragged_tile_reads_with_no_branch_and_a_tiny_one_writes_so_too():
    assert branches(transpose_in_tiles(520, 520)) == [0, 0]
    assert [*map(bool, branches(transpose_in_tiles(2520, 2520)))] == [False, True]
    assert all(branches(copy_kernel(row_major(524, 524), Layout((524, 524)), "f32", plain=True)))


def test_a_small_copy_writes_the_ends_of_its_rows_first_and_with_no_loop():
    kernels = (transpose_in_tiles(rows, 512, halo=True) for rows in (333, 333_333))
    small, large = (kernel.source.split("__syncthreads")[1] for kernel in kernels)
    assert small.index("precedes") < small.index("follows") < small.index("Gather")
    assert large.index("Gather") < large.index("precedes") < large.index("follows")
    assert ["#pragma unroll 1" in text for text in (small, large)] == [False, True]


@pytest.mark.parametrize("chunk", [2, 4, 16])
def test_loose_pieces_cover_what_lies_outside_whole_chunks_once(chunk):
    for begin, end in itertools.combinations(range(-chunk, 2 * chunk + 1), 2):
        pieces = [*_loose_pieces(begin, end, chunk)]
        assert all(start % size == 0 and not test for start, size, test in pieces)
        loose = [n for n in range(begin, end) if not begin <= n - n % chunk <= end - chunk]
        assert sorted(start + k for start, size, _ in pieces for k in range(size)) == loose


def transposing(rows, columns, **options):
    layouts = row_major(rows, columns), Layout((rows, columns))
    return copy_kernel(*layouts, "f16", **options)._default.blueprint


@pytest.mark.parametrize(("shape", "axis"), [((327_680, 721), 0), ((1536, 163_840), 1)])
def test_many_rows_of_whole_periods_of_the_memory_spread_their_blocks(shape, axis):
    plan = transposing(*shape)
    (part,), spread = plan.parts, plan.hints.spread
    order = spread.order(part.tile, part.grid)
    assert spread.axis == axis and not plan.hints.evict_last
    assert sorted(map(order, range(part.grid[axis]))) == [*range(part.grid[axis])]
    first_tenth = map(order, range(spread.period // 10 // (2 * part.tile[axis])))
    assert max(first_tenth) * 2 * part.tile[axis] >= spread.period // 2


def test_other_rows_do_not_spread_their_blocks():
    plans = [transposing(262_144, 721), transposing(3_276_800, 64), transposing(128, 1_638_400)]
    plans += [transposing(327_680, 721, plain=True), transposing(327_680, 721, arch="sm_80")]
    assert not any(plan.hints.spread for plan in plans)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("extent", [64, 2048, 96])
def test_spread_blocks_copy_everything_whatever_the_tile(axis, extent):
    shape, tile = [(40_960, 9), (9, 40_960)][axis], [(extent, 4), (4, extent)][axis]
    request = plain_request(row_major(*shape), Layout(shape), "u32")
    plan = built(request, Schedule(request.parts[0], request.style.target, tile, True, 4)).blueprint
    hints = plan.hints._replace(spread=Spread(axis, 4, 80 << 10))
    spread = Build(request, replace(plan, hints=hints))
    assert ("far apart" in spread.source) == (extent != 96)
    src, dst = np.arange(9 * 40_960, dtype=np.uint32), np.zeros(9 * 40_960, np.uint32)
    spread.simulate([src, dst], {}, ())
    assert np.array_equal(dst, src.reshape(shape).ravel("F"))


def test_the_header_holds_the_layouts_and_the_plan():
    src = ComposedLayout(Swizzle(2, 3, 3), row_major(512, 768))
    dst = Layout(((8, 64), 768), ((1, 8), 512))
    kernel = copy_kernel(src, dst, "bf16", name="unpack")
    header, _, code = kernel.source.partition("\n\n")
    assert all(line.startswith("//") for line in header.splitlines())
    words = " ".join(header.replace("//", "").split())
    for part in (
        "unpack",
        "bfloat16",
        src,
        dst,
        kernel.plan,
        kernel.plan.shared,
        *kernel.plan.tv.values(),
    ):
        assert " ".join(str(part).split()) in words
    assert "#include" not in code
    assert max(map(len, kernel.launcher_source.splitlines())) <= 100


def test_small_spans_need_no_wide_index():
    source = copy_kernel(row_major(SIDE, SIDE), Layout((SIDE, SIDE)), "f32").source
    body = source.partition('extern "C"')[2]
    assert "const int" in body and "long long" not in body and "LL" not in body
