"""Launching a `CopyKernel` on device arrays that stand for flat buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensor_layouts.cuda.launch import launcher, queue, read_scalars
from tensor_layouts.cuda.views import View, common_device, library_of, overlap, stream_handle
from tensor_layouts.kernels.dtypes import DType
from tensor_layouts.kernels.ir import VECTOR_BYTES
from tensor_layouts.kernels.kernel import CopyKernel, check_buffer_dtype

__all__ = ["run_on_buffers"]


def _buffer(role: str, array: Any, dtype: DType) -> tuple[View, int]:
    pointer, geometry = library_of(type(array)).read(array, role == "dst")
    view = View.of(geometry)
    check_buffer_dtype(role, view.dtype, dtype)
    view.check_aligned(role, pointer)
    step = 1
    for extent, stride in reversed(view.layout._modes):
        if extent > 1 and stride != step and view.layout:
            raise ValueError(
                f"{role} must be contiguous: the kernel's layout says where things are"
            )
        step *= extent
    return view, pointer


def run_on_buffers(
    kernel: CopyKernel,
    src: Any,
    dst: Any,
    stream: Any,
    sizes: Mapping[Any, int] | None,
    scalars: Sequence[Any],
) -> None:
    function, stream = kernel._function, stream_handle(stream)
    source, target = _buffer("src", src, function.src), _buffer("dst", dst, function.dst)
    values = kernel._fitted([len(view.layout) for view, _ in (source, target)], sizes, scalars)
    filled = [array for array in (source, target) if array[0].layout]
    if len(filled) == 2 and overlap(source, target):
        raise ValueError("src overlaps dst")
    extra = read_scalars(function, scalars, target)
    build = kernel._build(*(p % VECTOR_BYTES == 0 for _, p in (source, target)), extra.stored)  # type: ignore[call-arg,arg-type]
    if build.block_count(values):
        ordinal = common_device(*filled)
        arguments = (source[1], target[1], *values.values(), *extra.arguments)
        queue(launcher(build, values, ordinal), arguments, ordinal, stream, dst, src, *extra.arrays)
