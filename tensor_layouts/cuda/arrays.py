"""`copy`: any strided device array into any other of its shape. `prepare` readies one ahead."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensor_layouts.cuda.fused import family_and_arrays
from tensor_layouts.cuda.options import PLAIN, options_of
from tensor_layouts.runtime.dispatch import dispatch, long_way
from tensor_layouts.runtime.libraries.pytorch import is_compiling, uncompiled

__all__ = ["copy", "prepare"]

_NO_OPERANDS = ()


def copy(
    src: Any,
    dst: Any,
    *,
    fn: Callable[..., Any] | None = None,
    saturate: bool = False,
    fill: Any = None,
    operands: Sequence[Any] = _NO_OPERANDS,
    scalars: Sequence[Any] = (),
    src_index: tuple[int, Any] | None = None,
    dst_index: tuple[int, Any] | None = None,
    check: bool = False,
    stream: Any = None,
    tune: bool = False,
) -> None:
    """Queue ``dst[...] = cast(fn(src))`` for two device arrays of one shape and any strides.

    The arrays come from PyTorch, CuPy, JAX (as a source) or any exporter of DLPack or the CUDA
    array interface. The copy runs on ``stream``, by default the current one of ``dst``'s
    library, and the host does not wait. After the element, ``fn`` takes ``operands``, which are
    device arrays that broadcast, and ``scalars``: numbers or one-element device arrays. ``fill``
    pads a larger ``dst``. With ``tune``, the first call times the best few plans, waiting for
    the GPU, and remembers the winner on disk.

    ``src_index`` and ``dst_index`` are an axis and a device array of the positions to use along
    it. One that is out of range is skipped; ``check`` waits, and raises before any write.

    If ``stream`` is not the current one of PyTorch or CuPy, keep their arrays alive until the
    copy has run, as for any work on another stream.
    """
    if is_compiling():
        named = _named(fn, saturate, fill, operands, scalars, src_index, dst_index, check, stream)
        return uncompiled(copy)(src, dst, tune=tune, **named)
    plain = fn is None and fill is None and saturate is False and not tune
    options = PLAIN if plain else options_of(fn, saturate, fill, tune)
    if operands is _NO_OPERANDS and src_index is None and dst_index is None:
        return dispatch(options, (src, dst), scalars, stream)
    family, others = family_and_arrays(options, operands, src_index, dst_index, check)
    return dispatch(family, (src, dst, *others), scalars, stream)


def prepare(
    src: Any,
    dst: Any,
    *,
    fn: Callable[..., Any] | None = None,
    saturate: bool = False,
    fill: Any = None,
    operands: Sequence[Any] = _NO_OPERANDS,
    scalars: Sequence[Any] = (),
    src_index: tuple[int, Any] | None = None,
    dst_index: tuple[int, Any] | None = None,
    check: bool = False,
    stream: Any = None,
    tune: bool = False,
) -> Callable[..., None]:
    """Check and compile a `copy` without running it, and return ``move(src, dst)``, which does.

    ``fn`` is traced once, here. ``move`` also takes ``scalars=`` and ``stream=``, and if this
    call has operands or indices, ``operands=``, ``src_index=`` and ``dst_index=``. All default to
    those given here. It is quickest on arrays like these in shape, strides and type; on any
    others it does what `copy` would.
    """
    if is_compiling():
        named = _named(fn, saturate, fill, operands, scalars, src_index, dst_index, check, stream)
        return uncompiled(prepare)(src, dst, tune=tune, **named)
    options = options_of(fn, saturate, fill, tune)
    family, others = family_and_arrays(options, operands, src_index, dst_index, check)
    shortcut = uncompiled(long_way)(family, (src, dst, *others), scalars, stream, launches=False)
    attempt = shortcut and shortcut.attempt

    def move(src: Any, dst: Any, *, scalars: Any = tuple(scalars), stream: Any = stream) -> None:
        if is_compiling():
            uncompiled(dispatch)(options, (src, dst), scalars, stream)
        elif not (attempt and attempt((src, dst), scalars, stream)):
            dispatch(options, (src, dst), scalars, stream)

    def move_fused(
        src: Any,
        dst: Any,
        *,
        operands: Any = tuple(operands),
        scalars: Any = tuple(scalars),
        src_index: Any = src_index,
        dst_index: Any = dst_index,
        stream: Any = stream,
    ) -> None:
        now, others = family_and_arrays(options, operands, src_index, dst_index, check)
        arrays = src, dst, *others
        if is_compiling():
            uncompiled(dispatch)(now, arrays, scalars, stream)
        elif not (attempt and now == family and attempt(arrays, scalars, stream)):
            dispatch(now, arrays, scalars, stream)

    if others:
        return move_fused
    return shortcut.hastened(move) if shortcut and shortcut.hastened and stream is None else move


def _named(*values: Any) -> dict[str, Any]:
    names = "fn saturate fill operands scalars src_index dst_index check stream"
    return dict(zip(names.split(), values, strict=True))
