"""The options of `copy`, and the kernel that they make of some arrays.

The generator takes longer to import than a warm cache takes to serve a call, so it is imported
only where it is needed.
"""

from __future__ import annotations

import functools
import importlib
import operator
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensor_layouts.errors import describe
from tensor_layouts.runtime import driver
from tensor_layouts.runtime.calls import Bound, Ready
from tensor_layouts.runtime.launch import Launch
from tensor_layouts.runtime.libraries import Role
from tensor_layouts.runtime.records import recorded
from tensor_layouts.runtime.views import View

if TYPE_CHECKING:
    from tensor_layouts.dtypes import DType
    from tensor_layouts.kernels.numerics import Elementwise
    from tensor_layouts.kernels.numerics.trace import Recording

__all__ = ["PLAIN", "Options", "check_shapes", "options_of"]

_PLANNING, _TRACING = "tensor_layouts.cuda.planning", "tensor_layouts.kernels.numerics.trace"
_imported: Callable[[str], Any] = functools.cache(importlib.import_module)
_FLAG = bool, np.bool_
_ROLES = Role("src"), Role("dst", written=True)


class Options(NamedTuple):
    """The `Family` of the calls of `copy` that have these options."""

    fn: Recording | None = None
    saturate: bool = False
    fill: bytes | None = None
    """Pickled, since ``==`` merges 0.0 with -0.0 and parts NaN from itself."""
    tune: bool = False

    @property
    def roles(self) -> tuple[Role, ...]:
        return _ROLES

    def bind(self, views: tuple[View, ...], leads: tuple[int, ...]) -> Bound:
        source, target = views
        check_shapes(source.shape, target.shape, self.fill is not None)
        function = None if self == PLAIN and target.size else self._function(views)
        fill_bits = self._fill_bits(target)

        def ready(gpu: driver.Device, stored: tuple[DType | None, ...]) -> Ready:
            def plan(step: str = "plan") -> Any:
                planning = _imported(_PLANNING)
                _check_injective(target)
                applied = function or self._function(views)
                copy = planning.Copy(views, leads, applied, fill_bits, stored, self.tune)
                return getattr(planning, step)(copy, gpu)

            # A kernel that other lengths have left is quicker to find than a file.
            found = plan("shared") if _PLANNING in sys.modules else None
            if not (found or self.tune):
                arrays = [(view.shape, view.strides, view.native_dtype) for view in views]
                return recorded(repr((arrays, leads, function, fill_bits, stored)), gpu, plan)
            launch, shifts = found or plan()
            if isinstance(launch, Launch):
                return Ready(launch.launcher(gpu), launch.sizes, shifts)
            return Ready(launch, (), shifts)

        return Bound(function, ready)

    def _function(self, views: Sequence[View]) -> Elementwise:
        return _elementwise(views[0].native_dtype, views[1].native_dtype, self.fn, self.saturate)

    def _fill_bits(self, target: View) -> int | None:
        if self.fill is None:
            return None
        from tensor_layouts.kernels.numerics import constant_bits

        return constant_bits(pickle.loads(self.fill), target.dtype)


PLAIN = Options()


def options_of(fn: Callable[..., Any] | None, saturate: bool, fill: Any, tune: bool) -> Options:
    if not isinstance(saturate, _FLAG):
        raise TypeError(f"saturate must be True or False, not {describe(saturate)!r}")
    recording = None if fn is None else _imported(_TRACING).record(fn)
    return Options(recording, saturate, None if fill is None else _pickled(fill), bool(tune))


@functools.lru_cache(maxsize=256, typed=True)
def _elementwise(src: Any, dst: Any, fn: Recording | None, saturate: bool) -> Elementwise:
    from tensor_layouts.dtypes import as_dtype
    from tensor_layouts.kernels.numerics import elementwise

    return elementwise(as_dtype(src), as_dtype(dst), fn=fn, saturate=saturate)


def _pickled(fill: Any) -> bytes:
    if not isinstance(fill, float | int):
        from tensor_layouts.dtypes import DTypeError
        from tensor_layouts.kernels.numerics.constants import as_number

        if as_number(fill) is None:
            raise DTypeError(f"a constant must be a real number, not a {type(fill).__name__}")
    return pickle.dumps(fill)


def check_shapes(
    src: Sequence[int], dst: Sequence[int], pads: bool, described: Sequence[str] = ()
) -> None:
    if src != dst and not (pads and len(src) == len(dst) and all(map(operator.le, src, dst))):
        raise ValueError(
            "the shapes differ: src is {} and dst is {}".format(*described or (src, dst))
        )


def _check_injective(target: View) -> None:
    if target.is_contiguous:
        return
    from tensor_layouts.analysis.image import is_injective

    if not is_injective(target.layout):
        raise ValueError(f"dst overlaps itself, so writes would race: {target.layout}")
