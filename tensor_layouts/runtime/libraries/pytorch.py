"""PyTorch's tensors, and what autograd and the tracers must be told of a kernel they cannot see."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tensor_layouts.runtime.driver import Device, Repeater, this_thread
from tensor_layouts.runtime.libraries.base import (
    Library,
    Move,
    Recogniser,
    RepeaterAt,
    Role,
    host_array,
)
from tensor_layouts.runtime.views import Geometry

__all__ = ["PyTorch", "is_compiling", "uncompiled"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPERATOR = "tensor_layouts.torch.contiguous"
_NO_SCALARS = ()
_MOST_REPEATERS = 256
_uncompiled: dict[Any, Any] = {}


def is_compiling() -> bool:
    """Whether torch.compile is reading the caller. It would go on into the planner, for minutes."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def uncompiled(function: _Function) -> _Function:
    """The function, made to break torch.compile's graph and to run as ordinary Python."""
    if "torch._dynamo" not in sys.modules:
        return function
    if function not in _uncompiled:
        _uncompiled[function] = sys.modules["torch"].compiler.disable(function)
    disabled: _Function = _uncompiled[function]
    return disabled


class PyTorch(Library):
    has_current_stream = True

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        # The public function builds an object, and takes longer than a launch.
        self._stream: Callable[[int], int] = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda ordinal: torch.cuda.current_stream(ordinal).cuda_stream,
        )

    def read(self, array: Any, role: Role) -> tuple[int, Geometry]:
        self._check_not_traced()
        if not array.is_cuda:
            raise host_array(array)
        if array.is_neg() or array.is_conj():
            raise ValueError("the tensor is a lazy negation or conjugate; resolve it first")
        try:
            pointer, shape, strides = array.data_ptr(), array.shape, array.stride()
        except RuntimeError:
            raise ValueError(
                f"{role.name} is no strided block of memory: it is sparse or nested, or inside a "
                f"transform such as vmap. Use {_OPERATOR}"
            ) from None
        if 0 not in shape:
            last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
            _check_memory(array, pointer, (last + 1) * array.itemsize)
        self._check_gradient(array, role)
        return pointer, (shape, strides, array.dtype, array.get_device(), False)

    def _check_not_traced(self) -> None:
        fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
        if self._torch.jit.is_tracing() or (fx and fx.get_proxy_mode()):
            raise RuntimeError(
                f"a trace cannot record this kernel, and would leave it out; use {_OPERATOR}"
            )

    def _check_gradient(self, tensor: Any, role: Role) -> None:
        if tensor.requires_grad and self._torch.is_grad_enabled():
            problem, remedy = "requires grad", "use torch.no_grad"
        elif self._torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            problem, remedy = "has a tangent", "detach it"
        else:
            return
        message = f"{role.name} {problem}, and autograd cannot see this copy; {remedy}"
        if role.written:
            raise ValueError(message)
        warnings.warn(f"{message}, or the differentiable {_OPERATOR}", stacklevel=_callers_level())

    def stream(self, array: Any, ordinal: int) -> int:
        return self._stream(ordinal)

    def mark_written(self, array: Any) -> None:
        # A backward pass that saved the old values then raises, as it does after `copy_`.
        self._torch.autograd.graph.increment_version(array)

    def recogniser(self, arrays: Sequence[Any]) -> Recogniser | None:
        """Built on torch.compile's own test of whether it has seen such tensors before.

        That compares types, shapes, strides, devices, `requires_grad` and dispatch keys, which
        tell of lazy negation and torch.jit.trace, in a third of the time that Python takes to
        read them. It is private, so a PyTorch that lacks it just takes the long way.
        """
        torch, forward = self._torch, self._torch.autograd.forward_ad
        if not {*map(type, arrays)} <= {torch.Tensor, torch.nn.Parameter}:
            return None
        differentiable = any(tensor.requires_grad for tensor in arrays)

        def is_watched() -> Any:
            return modes() or forward._current_level >= 0 or (differentiable and is_grad_enabled())

        def hastened(gpu: Device, repeater_at: RepeaterAt, move: Move) -> Move:
            repeaters: dict[tuple[int, int, int], Repeater | None] = {}
            ordinal = gpu.ordinal

            def quick(src: Any, dst: Any, *, scalars: Any = (), stream: Any = None) -> None:
                # `is_watched` is written out, since each call of Python adds 2% to the time.
                if (
                    stream is None
                    and scalars is _NO_SCALARS
                    and not (in_dynamo() or modes() or forward._current_level >= 0)
                    and not (differentiable and is_grad_enabled())
                    and alike(src, dst)
                ):
                    key = pointer(src), pointer(dst), current_stream(ordinal)
                    if (again := repeaters.get(key)) is None:
                        if len(repeaters) >= _MOST_REPEATERS:
                            repeaters.clear()
                        if this_thread.device is gpu:
                            repeaters[key] = repeater_at(*key)
                    elif again():  # This thread has another context, or none.
                        repeaters.pop(key, None)
                    else:
                        mark_written((dst,))
                        return
                move(src, dst, scalars=scalars, stream=stream)

            return quick

        try:
            in_dynamo = torch.compiler.is_dynamo_compiling
            modes, is_grad_enabled = torch._C._len_torch_dispatch_stack, torch.is_grad_enabled
            if is_watched():
                return None
            mark_written = torch._C._increment_version
            mark_written(())
            alike = torch._C._dynamo.guards.TensorGuards(
                *arrays,
                dynamic_dims_sizes=[list(tensor.shape) for tensor in arrays],
                dynamic_dims_strides=[list(tensor.stride()) for tensor in arrays],
            ).check
        except (AttributeError, TypeError):
            return None
        pointer, current_stream = torch.Tensor.data_ptr, self._stream
        return Recogniser(
            alike, pointer, current_stream, is_watched, _check_memory, mark_written, hastened
        )


def _check_memory(tensor: Any, pointer: int, reach: int) -> None:
    # Where the storage has no pointer, PyTorch adds the offset to null.
    start = tensor.storage_offset() * tensor.itemsize
    if pointer in (0, start) or start + reach > tensor.untyped_storage().nbytes():
        raise ValueError(
            "the tensor has no memory for its elements: its storage was freed or shrunk, or it "
            "wraps another"
        )


def _callers_level() -> int:
    """The `stacklevel` of the code that called into this package."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("tensor_layouts.", "torch.")):
        level, frame = level + 1, frame.f_back
    return level
