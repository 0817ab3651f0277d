"""The shared-memory addresses that the emitted text computes, against CuTe C++."""

import math
from typing import NamedTuple

import numpy as np
from support.copies import row_major
from support.cuda_shim import HostKernels, Mapped, elements

from oracle.evaluate import evaluate_in_cute
from tensor_layouts import ComposedLayout, Layout, Swizzle
from tensor_layouts.core.layout import from_modes
from tensor_layouts.kernels import copy_kernel

TRANSPOSES = [
    ((512, 512), "uint8"),
    ((512, 512), "uint16"),
    ((512, 512), "uint32"),
    ((256, 256), "uint64"),
    ((256, 256), "complex128"),
    ((1023, 515), "uint8"),
    ((1023, 257), "uint32"),
    ((48, 6, 40), "uint32"),
    ((7, 9, 33, 5), "uint16"),
]


class Tables(NamedTuple):
    """Layouts for CuTe, or its values of them. An index counts through the box."""

    shared: object
    writer_rows: object
    writer_chunks: object
    reader_rows: object
    reader_vectors: object
    src_run: object


def layouts_of(schedule):
    """The plan's layouts for the first block, with coordinate strides turned into integers."""
    box = schedule.box
    steps = [math.prod(box[:k]) for k in range(len(box))]

    def weighted(items, weights):
        return from_modes([(n, d and d.value * weights[d.path[0]]) for n, d in items._modes])

    shared = schedule.shared
    swizzle, plain = (
        (shared.outer, shared.inner) if schedule.swizzle else (Swizzle(0, 0, 0), shared)
    )
    skew = source_corner(schedule) % schedule.problem.chunk
    return Tables(
        ComposedLayout(swizzle, plain, offset=schedule.shared_origin + skew),
        *(
            weighted(items, weights)
            for items in (schedule.writer, schedule.reader)
            for weights in ([*steps, 0], [0] * len(box) + [1])
        ),
        from_modes([(box[k], steps[k]) for k in schedule.src_run.axes]),
    )


def source_corner(schedule):
    return -sum(h * axis.src for h, axis in zip(schedule.halo, schedule.problem.axes, strict=True))


def pairs(a, b):
    return set(zip(*(x.ravel().tolist() for x in np.broadcast_arrays(a, b)), strict=True))


def check_places(schedule, cute, accesses):
    """Each element of the tile goes to where the shared layout has it."""
    size, (extents, strides, _) = schedule.problem.src.itemsize, np.array(schedule.problem.axes).T
    coordinates = np.array(np.unravel_index(np.arange(len(cute.shared)), schedule.box, "F")).T
    coordinates -= schedule.halo
    inside = ((coordinates >= 0) & (coordinates < extents)).all(axis=1)
    # A thread stages its chunks in the order that it reads them.
    sources, places = (
        elements(log[np.argsort(log[:, 2], kind="stable")], size)[0]
        for log in (accesses.loads, accesses.tile_stores)
    )
    assert pairs(coordinates[inside] @ strides, cute.shared[inside]) <= pairs(sources, places)


def check_threads(schedule, cute, accesses):
    """Each thread touches just what the writer and the reader give it."""
    problem, count = schedule.problem, schedule.threads
    along = cute.writer_chunks[:, None] * problem.chunk + np.arange(problem.chunk)
    written = cute.shared[cute.writer_rows[:, None] + cute.src_run[along]]
    threads = np.arange(len(written))[:, None] % count
    assert pairs(*elements(accesses.tile_stores, problem.src.itemsize)) == pairs(written, threads)

    rows = np.arange(schedule.rows) * math.prod(schedule.box[: schedule.row_axis or 0])
    held = np.add.outer(rows, np.arange(schedule.width)).ravel()
    read = cute.shared[(cute.reader_rows + cute.reader_vectors * schedule.width)[:, None] + held]
    threads = np.arange(len(read))[:, None] % count
    assert pairs(*elements(accesses.tile_loads, problem.src.itemsize)) == pairs(read, threads)


def has_no_idle_item(schedule):
    whole = math.prod(schedule.box) == len(schedule.writer) * schedule.problem.chunk
    return whole and len(schedule.reader) == schedule.stores and not schedule.has_edges


def test_the_text_puts_and_finds_each_element_where_cute_says():
    kernels = [
        copy_kernel(row_major(*shape), Layout(shape), dtype, name=f"copy{k}")
        for k, (shape, dtype) in enumerate(TRANSPOSES)
    ]
    # CuTe has no XOR strides.
    schedules = {
        build: schedule
        for build in (kernel._default for kernel in kernels)
        for schedule in build.schedules
        if schedule.staged and not isinstance(schedule.swizzle, Layout)
    }
    host = HostKernels({build.request.name: build.source for build in schedules})
    tables = map(np.array, evaluate_in_cute(x for s in schedules.values() for x in layouts_of(s)))
    for build, schedule in schedules.items():
        cute = Tables(*(next(tables) for _ in Tables._fields))
        count, size = math.prod(schedule.problem.extents), schedule.problem.src.itemsize
        buffers = (Mapped(count, f"V{size}") for _ in range(2))
        accesses = host.run(build.request.name, range(1), schedule.threads, *buffers)
        check_places(schedule, cute, accesses)
        if has_no_idle_item(schedule):
            check_threads(schedule, cute, accesses)
    regular = [schedule for schedule in schedules.values() if has_no_idle_item(schedule)]
    assert sum(schedule.swizzle is not None for schedule in regular) >= 3
    assert len(schedules) - len(regular) >= 3
