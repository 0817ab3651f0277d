"""A large copy holds its source in L2, and must let go of what it read last."""

from dataclasses import replace

import numpy as np
import pytest
from support.copies import compiled, random_copy, row_major
from support.traces import calls, touches

from tensor_layouts import ComposedLayout, Layout, Swizzle, parse
from tensor_layouts.hardware.targets import LINE_BYTES, target_of
from tensor_layouts.kernels import copy_kernel
from tensor_layouts.kernels.ir import instructions as ops
from tensor_layouts.kernels.problem.request import Style
from tensor_layouts.runtime.compiler import compile_cubin

RELEASED = 4096
TOY = replace(target_of("sm_90"), l2_bytes=64, released_bytes=RELEASED)
LARGE = row_major(8200, 8200), Layout((8200, 8200))


def hints_of(program):
    """Whether it holds lines, and whether it releases them."""
    found = [call.instruction for call in calls(program)]
    return any(
        getattr(each, "policy", "") == "evict_last" for each in found
    ), ops.Release() in found


def released_offsets(program, blocks):
    found = touches(program, blocks)
    return np.hstack([each.offsets for each in found if each.instruction == ops.Release()])


def stored_offsets(program, block, itemsize):
    for each in touches(program, range(block, block + 1)):
        if each.buffer == "dst":
            within = np.arange(each.instruction.bits // 8 // itemsize)
            yield from np.add.outer(each.offsets, within).flat


@pytest.fixture(scope="module")
def copies():
    """Random views, on a GPU with so small an L2 that they are large."""
    found = []
    for number in range(150):
        copy = replace(random_copy("views", number), leads=(0, 0))
        copy.request = replace(copy.request, style=Style(TOY, copy.name))
        if copy.build.blueprint.hints.released:
            found.append(copy)
        else:
            assert hints_of(copy.build.program) == (False, False)
    assert len(found) >= 25
    return found


def test_the_lines_of_the_last_blocks_are_released(copies):
    # A halo moves a block's stores back, so that its tile's lines cannot be told from them.
    for copy in (each for each in copies if not each.schedules[0].sector_aligned):
        program, count = copy.build.program, copy.build.block_count({})
        sources, targets = copy.addresses
        start, itemsize = 16 * copy.seed, copy.src.itemsize
        source_of = np.zeros(targets.max() + 1, int)
        source_of[targets] = sources
        let_go = released_offsets(program, range(count))
        assert sources.min() <= let_go.min() and let_go.max() <= sources.max()
        released, read = {*(start + let_go * itemsize) // LINE_BYTES}, set()
        for block in reversed(range(count)):
            moved = source_of[[*stored_offsets(program, block, itemsize)]]
            lines = {*(start + moved * itemsize) // LINE_BYTES}
            assert lines <= released, copy.build.plan
            read |= lines
            if 2 * len(read) * LINE_BYTES >= RELEASED:
                break


def test_the_copy_is_the_same(copies):
    kernels = compiled(copies[:12])
    for copy in copies[:12]:
        assert copy.simulated() == copy.on_host(kernels)[0] == copy.expected


def test_a_default_kernel_holds_only_what_it_releases():
    def hints(*layouts, **options):
        return hints_of(copy_kernel(*layouts, "float32", **options)._default.program)

    assert hints(*LARGE) == (True, True)
    assert hints(*LARGE, evict_last=True) == (True, False)
    plan = copy_kernel(*LARGE, "float32").plan
    assert hints(*LARGE, plan=plan.replace(tile=(32, 32))) == (True, True)
    assert hints(*LARGE, plan=plan, evict_last=True) == (True, False)
    for layouts, options in [
        (LARGE, {"plain": True}),
        (LARGE, {"arch": "sm_80"}),
        (LARGE, {"plan": plan, "arch": "sm_100"}),
        (LARGE, {"plan": plan.replace(shared=Layout(plan.tile))}),
        ((row_major(2000, 2000), Layout((2000, 2000))), {}),
        ((Layout((8200, 8200), (0, 1)), LARGE[1]), {}),
        ((ComposedLayout(Swizzle(3, 3, 3), row_major(8192, 8192)), Layout((8192, 8192))), {}),
        ((parse("(M,8192):(8192,1)"), parse("(M,8192):(1,M)")), {}),
    ]:
        assert hints(*layouts, **options) == (False, False)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_offsets_past_32_bits_compile_and_stay_inside(arch):
    side = 100_003
    kernel = copy_kernel(row_major(side, side), Layout((side, side)), "uint8")
    assert compile_cubin(kernel.source, arch)
    last = kernel._default.block_count({})
    released = released_offsets(kernel._default.program, range(last - 600, last))
    assert released.min() >= 0 and released.max() == side * side - 1
    assert "long long held" in kernel.source
