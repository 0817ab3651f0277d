"""`copy_kernel`, and the `CopyKernel` that it returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensor_layouts.dtypes import as_dtype
from tensor_layouts.kernels.buffers import Kernel, checked_plan, placed, style_of
from tensor_layouts.kernels.numerics import constant_bits, elementwise
from tensor_layouts.kernels.planner.design import Choices
from tensor_layouts.kernels.plans import Plan
from tensor_layouts.kernels.problem.copies import Copy
from tensor_layouts.kernels.problem.indices import indices_of
from tensor_layouts.kernels.problem.request import Side
from tensor_layouts.runtime.dispatch import check_sequence

__all__ = ["CopyKernel", "copy_kernel"]


def copy_kernel(
    src_layout: Any,
    dst_layout: Any,
    dtype: Any,
    *,
    dst_dtype: Any = None,
    fn: Callable[..., Any] | None = None,
    saturate: bool = False,
    fill: Any = None,
    operands: Sequence[tuple[Any, Any]] = (),
    src_index: Any = None,
    dst_index: Any = None,
    index_dtype: Any = "int32",
    arch: str = "sm_90",
    name: str = "copy",
    alignment: int = 16,
    plain: bool = False,
    evict_last: bool = False,
    typical_sizes: Mapping[Any, int] | None = None,
    plan: Plan | None = None,
    tile: Any = None,
    threads: Any = None,
    store_threads: Any = None,
    shared: Any = None,
) -> CopyKernel:
    """Plan a kernel for ``dst[dst_layout(i)] = cast(fn(src[src_layout(i)]))``. Needs no GPU.

    The layouts may be plain, swizzled, XOR-strided or symbolic; a Tensor adds its offset.
    ``fill`` pads a destination whose modes are larger than the source's. ``name`` is the C
    name of the kernel, and ``alignment`` the bytes that `source` may assume of both pointers.
    A ``plain`` kernel has no cache hints, early launch or prefetch. ``evict_last`` asks L2 to
    keep the source even after the copy, at a cost to the next kernels. ``typical_sizes``
    tells the planner what values to expect of symbols.

    ``operands`` are (layout, dtype) pairs of further arrays, whose elements ``fn`` takes after the
    source's. ``src_index`` and ``dst_index`` name a top-level mode whose positions are looked up
    in a table. ``index_dtype`` is the type of the tables in `source`; a call may pass either.

    ``plan`` is another kernel's, for the same layouts. Any of the last four options replaces the
    planner with your own design. ``tile`` has an extent for each top-level mode, and ``shared``
    is its layout in shared memory. ``threads`` read it and ``store_threads`` write it: a thread
    layout, a TiledCopy, an Access or a count.

    >>> from tensor_layouts import Layout
    >>> kernel = copy_kernel(Layout((2, 3), (3, 1)), Layout((2, 3), (1, 2)), "int32")
    >>> out = np.zeros(6, np.int32)
    >>> kernel.simulate(np.arange(6, dtype=np.int32), out)
    >>> out.tolist()
    [0, 3, 1, 4, 2, 5]
    """
    src = as_dtype(dtype)
    dst = src if dst_dtype is None else as_dtype(dst_dtype)
    others = _operands(operands)
    function = elementwise(src, dst, fn=fn, saturate=saturate, operands=[x.dtype for x in others])
    fill_bits = None if fill is None else constant_bits(fill, dst)
    style = style_of(arch, name, plain, evict_last)
    choices = Choices(tile, threads, store_threads, shared)
    design = choices if any(choice is not None for choice in choices) else None
    if checked_plan(plan) and design:
        raise ValueError("pass plan= or a design, not both; plan.replace(...) changes a plan")
    sides = Side("src", placed(src_layout), src), Side("dst", placed(dst_layout), dst, written=True)
    indices = indices_of(sides[0].layout, sides[1].layout, src_index, dst_index, index_dtype)
    job = Copy(*sides, function, fill_bits, others, indices)
    return CopyKernel(job, style, alignment, plan or design, typical_sizes)


def _operands(given: Any) -> tuple[Side, ...]:
    check_sequence("operands", given)
    if not all(isinstance(each, tuple | list) and len(each) == 2 for each in given):
        raise TypeError("each of the operands must be a pair: its layout and its dtype")
    return tuple(
        Side(f"operand{k}", placed(layout), as_dtype(dtype))
        for k, (layout, dtype) in enumerate(given)
    )


class CopyKernel(Kernel):
    """A generated copy: its plan and source, a simulator, and a launcher. See `copy_kernel`.

    ``sizes`` gives the value of each symbol in the layouts, and ``scalars`` the further
    arguments of ``fn``. An index that is out of range is skipped, or with ``check`` raises
    before anything is written. Buffers at another alignment than planned get a kernel of their own.
    """

    def simulate(
        self,
        src: np.ndarray[Any, Any],
        dst: np.ndarray[Any, Any],
        *,
        operands: Sequence[Any] = (),
        src_index: Any = None,
        dst_index: Any = None,
        check: bool = False,
        sizes: Mapping[Any, int] | None = None,
        scalars: Sequence[Any] = (),
    ) -> None:
        """Run on flat NumPy buffers, checking for races and for bad or misaligned accesses."""
        check_sequence("operands", operands)
        arrays = self._with_tables((src, dst, *operands), src_index, dst_index)
        self._simulate(arrays, sizes, scalars, check)

    def __call__(
        self,
        src: Any,
        dst: Any,
        stream: Any = None,
        *,
        operands: Sequence[Any] = (),
        src_index: Any = None,
        dst_index: Any = None,
        check: bool = False,
        sizes: Mapping[Any, int] | None = None,
        scalars: Sequence[Any] = (),
    ) -> None:
        """Queue the kernel on two dense device arrays, each taken as a flat buffer."""
        check_sequence("operands", operands)
        arrays = self._with_tables((src, dst, *operands), src_index, dst_index)
        self._buffers(arrays, stream, sizes, scalars, check)

    def __repr__(self) -> str:
        src, dst = (side.layout for side in self._job.sides[:2])
        return f"<CopyKernel {self._style.name}: {src} to {dst}, {self._job.function}>"
