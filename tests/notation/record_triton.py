"""Ask Triton what its encodings mean, and write the answers that test_triton.py holds us to.

    python tests/notation/record_triton.py tests/notation/triton_answers.jsonl

This needs Triton 3.6, PyTorch and a GPU, and nothing from tensor_layouts. Triton's compiler
gives the bases of each register encoding. For shared memory, a kernel stores a tensor of
indices and reads the same memory back in address order. All text is Triton's own printing.
"""

import concurrent.futures
import json
import math
import multiprocessing
import random
import sys
from pathlib import Path

VERSION = 1
REGISTER_CASES = 240
SHARED_CASES = 48


def power(rng, low, high):
    return 1 << rng.randint(low.bit_length() - 1, high.bit_length() - 1)


def split(rng, total, rank):
    parts = [1] * rank
    for _ in range(total.bit_length() - 1):
        parts[rng.randrange(rank)] *= 2
    return parts


def cluster(rng, rank):
    bases, covered = [], [1] * rank
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        dim = rng.randrange(rank + 1)  # the extra choice broadcasts
        bases.append([covered[d] * (d == dim) for d in range(rank)])
        covered = [size * (1 + (d == dim)) for d, size in enumerate(covered)]
    return bases


def register_layout(rng, gl, builder, kind, rank):
    if kind == "blocked":
        per_thread = split(rng, power(rng, 1, 16), rank)
        lanes, warps = split(rng, 32, rank), split(rng, power(rng, 1, 8), rank)
        order = rng.sample(range(rank), rank)
        return gl.BlockedLayout(per_thread, lanes, warps, order, cluster(rng, rank))
    if kind == "slice":
        kinds = ["blocked", "linear"] + ["mma", "dot", "slice"] * (rank < 3)
        parent = register_layout(rng, gl, builder, rng.choice(kinds), rank + 1)
        return gl.SliceLayout(rng.randrange(rank + 1), parent)
    if kind == "linear":
        blocked = register_layout(rng, gl, builder, "blocked", rank)
        shape = [power(rng, 2, 32) for _ in range(rank)]
        layout = builder.to_linear_layout(blocked._to_ir(builder), shape)
        rng.shuffle(layout.reg_bases)
        rng.shuffle(layout.lane_bases)
        return layout
    if rank == 2 and rng.random() < 0.5:
        warps = [4 * power(rng, 1, 2), power(rng, 1, 2)]
        instruction = [16, power(rng, 8, 256), 16]
        mma = gl.NVMMADistributedLayout([3, 0], warps, instruction, cluster(rng, 2))
    else:
        warps = split(rng, power(rng, 1, 8), rank)
        mma = gl.NVMMADistributedLayout([2, 0], warps, [1, 16, 8][-rank:], cluster(rng, rank))
    if kind == "mma":
        return mma
    operand = 0 if mma.version[0] == 3 else rng.randrange(2)
    return gl.DotOperandLayout(operand, mma, power(rng, 1, 8))


def make_builder():
    from triton._C.libtriton import gluon_ir, ir

    context = ir.context()
    ir.load_dialects(context)
    return context, gluon_ir.GluonOpBuilder(context)


def register_answers(count):
    from triton.experimental.gluon import language as gl

    rng = random.Random(0)
    _context, builder = make_builder()
    for number in range(count):
        kind = ["blocked", "slice", "linear", "mma", "dot"][number % 5]
        rank = rng.choice([2, 2, 3] if kind in ("mma", "dot") else [1, 2, 2, 3])
        encoding = register_layout(rng, gl, builder, kind, rank)._to_ir(builder)
        shape = [power(rng, 1, 256 if rank < 3 else 32) for _ in range(rank)]
        bases = builder.to_linear_layout(encoding, shape)
        text, linear = (
            str(builder.get_distributed_ty(builder.get_half_ty(), shape, attribute))
            for attribute in (encoding, bases._to_ir(builder))
        )
        yield {"text": text, "linear": linear}


def shared_layout(rng, gl, number):
    """An encoding, a shape and the bits of an element."""
    bits = rng.choice([8, 16, 32])
    if number % 2:
        rank = rng.choice([1, 2, 2, 2, 3])
        shape = [power(rng, *{1: (128, 512), 2: (16, 64), 3: (8, 16)}[rank]) for _ in range(rank)]
        pattern = power(rng, 1, 16), power(rng, 1, 4), power(rng, 2, 16)
        return gl.SwizzledSharedLayout(*pattern, rng.sample(range(rank), rank)), shape, bits
    span, transposed = [0, 32, 64, 128][number // 2 % 4], number // 8 % 2 == 1
    if number // 16 == 0:  # more than one of TMA's boxes, both ways
        bits = 16 if span else 8
        shape = [512, span or 16] if span or transposed else [512, 64]
    elif not span and number // 16 == 1:
        shape = [8, 512]
    else:
        shape = [power(rng, 8, 32), max(span, 16) * 8 // bits * power(rng, 1, 4)]
    layout = gl.NVMMASharedLayout(span, bits, transposed=transposed)
    return layout, shape[::-1] if transposed else shape, bits


def make_kernel():
    from triton.experimental import gluon
    from triton.experimental.gluon import language as gl

    @gluon.jit
    def store_and_dump(src, dst, SHAPE: gl.constexpr, SIZE: gl.constexpr, LAYOUT: gl.constexpr):
        threads: gl.constexpr = gl.BlockedLayout([1], [32], [16], [0])
        index = gl.arange(0, SIZE, layout=threads)
        values = gl.reshape(gl.load(src + index), SHAPE)
        tile = gl.allocate_shared_memory(values.dtype, SHAPE, LAYOUT, values)
        gl.thread_barrier()
        flat = tile._reinterpret(values.dtype, [SIZE], gl.SwizzledSharedLayout(1, 1, 1, [0]))
        gl.store(dst + index, flat.load(threads))

    return store_and_dump


def shared_answer(number):
    import numpy as np
    import torch
    from triton.experimental.gluon import language as gl

    layout, shape, bits = shared_layout(random.Random(number), gl, number)
    size, kernel = math.prod(shape), make_kernel()
    stored = np.zeros(size, np.int64)
    for shift in (0, 8):  # an index has two bytes, and an element may have one
        src = (torch.arange(size) >> shift & 255).to(getattr(torch, f"int{bits}")).cuda()
        dst = torch.empty_like(src)
        kernel[(1,)](src, dst, gl.constexpr(tuple(shape)), size, layout, num_warps=16)
        stored |= (dst.cpu().numpy().astype(np.int64) & 255) << shift
    units = [1 << bit for bit in range(size.bit_length() - 1)]
    predicted = np.zeros(1, np.int64)
    for unit in units:
        predicted = np.concatenate([predicted, predicted ^ stored[unit]])
    assert np.array_equal(predicted, stored), "the bases must stand for the whole dump"
    bases = [[int(c) for c in np.unravel_index(stored[unit], shape)] for unit in units]
    _context, builder = make_builder()
    element = getattr(builder, f"get_int{bits}_ty")()
    text, linear = (
        str(builder.get_shared_mem_desc_ty(element, shape, each._to_ir(builder), shape))
        for each in (layout, gl.SharedLinearLayout(bases))
    )
    return {"text": text, "linear": linear}


def main(path):
    import torch
    import triton

    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(mp_context=spawn, max_workers=12) as pool:
        shared = list(pool.map(shared_answer, range(SHARED_CASES)))
    header = {"version": VERSION, "triton": triton.__version__, "gpu": torch.cuda.get_device_name()}
    lines = [header, *register_answers(REGISTER_CASES), *shared]
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    main(sys.argv[1])
