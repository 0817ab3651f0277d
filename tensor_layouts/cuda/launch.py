"""What both kinds of call share: loading a build, run-time scalars, and the order of streams."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensor_layouts.cuda import driver
from tensor_layouts.cuda.compiler import compile_cubin
from tensor_layouts.cuda.holding import hold
from tensor_layouts.cuda.views import Library, View, common_device, library_of, overlap
from tensor_layouts.kernels.build import Build
from tensor_layouts.kernels.dtypes import DType
from tensor_layouts.kernels.numerics import Elementwise, constant_bits, elementwise

__all__ = ["Scalars", "launcher", "queue", "read_scalars"]


def launcher(build: Build, sizes: Mapping[str, int], ordinal: int) -> driver.Launcher:
    if (count := 2 + len(sizes) + len(build.request.scalars)) > driver.MAX_PARAMETERS:
        raise ValueError(f"the kernel has {count} parameters; the limit is {driver.MAX_PARAMETERS}")
    gpu = driver.device(ordinal)
    function = gpu.load(compile_cubin(build.source, gpu.arch), build.request.name)
    return gpu.launcher(function, build.block_count(sizes), build.plan.threads, waits=True)


class Scalars(NamedTuple):
    stored: tuple[DType | None, ...] = ()
    """The type of each in device memory, or None for a number."""
    arguments: tuple[int, ...] = ()
    arrays: tuple[Any, ...] = ()


def read_scalars(function: Elementwise, scalars: Sequence[Any], dst: tuple[View, int]) -> Scalars:
    stored: list[DType | None] = []
    arguments, arrays = [], []
    for scalar in scalars:
        if isinstance(scalar, numbers.Number | np.generic):
            stored.append(None)
            arguments.append(constant_bits(scalar, function.work))
            continue
        pointer, geometry = library_of(type(scalar)).read(scalar, False)
        view = View.of(geometry)
        if len(view.layout) != 1:
            raise ValueError(f"a scalar must hold one element, not {len(view.layout)}")
        elementwise(view.dtype, function.work)
        view.check_aligned("a scalar", pointer)
        if dst[0].layout:
            common_device((view, pointer), dst)
            if overlap((view, pointer), dst):
                raise ValueError("a scalar lies inside dst")
        stored.append(view.dtype)
        arguments.append(pointer)
        arrays.append(scalar)
    return Scalars(tuple(stored), tuple(arguments), tuple(arrays))


def queue(
    launch: driver.Launcher,
    arguments: Sequence[int],
    ordinal: int,
    stream: int | None,
    *arrays: Any,
) -> None:
    """Launch on ``stream``, or else on the current stream of the first array that has one.

    In that case, the other arrays' libraries see the copy in the order of their own streams.
    """
    libraries: list[Library] = [library_of(type(array)) for array in arrays]
    # A stream that the caller names replaces the current ones, but not one that an array names.
    streams = [stream] + [
        library.stream(array, ordinal)
        for library, array in zip(libraries, arrays, strict=True)
        if stream is None or not library.has_one_stream
    ]
    chosen, *others = list(dict.fromkeys(s for s in streams if s is not None)) or [0]
    borrowed = [
        (array, library.hand_over(array, chosen))
        for library, array in zip(libraries, arrays, strict=True)
        if library.hand_over
    ]
    gpu = driver.device(ordinal)
    for other in others:
        gpu.order(other, chosen)
    launch(chosen, arguments)
    for other in others:
        gpu.order(chosen, other)
    if borrowed:
        hold(borrowed, gpu, chosen)
