"""Running a family's kernel: the long way, which checks everything, and the shortcuts it leaves.

A launch takes a few microseconds, and so does reading two tensors' attributes. A shortcut reads
only what can differ from a call that has passed every check.
"""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensor_layouts.runtime.calls import SCALAR, Call, Family, Ready, call_of
from tensor_layouts.runtime.driver import Device, Packed, Repeater, repeater
from tensor_layouts.runtime.launch import ALIGNMENT
from tensor_layouts.runtime.libraries import Recogniser, library_of
from tensor_layouts.runtime.libraries.base import Move
from tensor_layouts.runtime.libraries.pytorch import uncompiled
from tensor_layouts.runtime.streams import queue, stream_handle
from tensor_layouts.runtime.views import Geometry

__all__ = ["Shortcut", "check_sequence", "dispatch", "long_way"]

_Attempt: TypeAlias = Callable[[tuple[Any, ...], Any, Any], bool]


class Shortcut(NamedTuple):
    attempt: _Attempt
    """Takes the arrays, the scalars and the stream. Launches, or says False and does nothing."""
    hastened: Callable[[Move], Move] | None = None
    """Wraps a prepared call, to do without it when the same memory is copied again."""


_NUMBER = float, int, np.generic, numbers.Number
_SEQUENCES, _NO_SCALARS = (tuple, list), ()
_MOST_SHAPES, _MOST_OF_A_SHAPE, _MOST_ADDRESSES = 1024, 16, 256

_shortcuts: dict[tuple[Family, Any], tuple[_Attempt, ...]] = {}
"""By family and the first array's shape."""
_recognised_types: set[type] = set()


def dispatch(family: Family, arrays: tuple[Any, ...], scalars: Any, stream: Any) -> None:
    """Queue the family's kernel on an array for each of its roles."""
    if type(arrays[0]) in _recognised_types:
        try:
            known = _shortcuts.get((family, arrays[0].shape), ())
        except (RuntimeError, TypeError):  # a nested tensor has no shape, and a trace's is symbolic
            known = ()
        for attempt in known:
            if attempt(arrays, scalars, stream):
                return
    if found := uncompiled(long_way)(family, arrays, scalars, stream):
        if len(_shortcuts) >= _MOST_SHAPES:
            _shortcuts.clear()
        key = family, arrays[0].shape
        _shortcuts[key] = (found.attempt, *_shortcuts.get(key, ()))[:_MOST_OF_A_SHAPE]
        _recognised_types.add(type(arrays[0]))


def check_sequence(name: str, value: Any) -> None:
    if not isinstance(value, tuple | list):
        raise TypeError(f"{name} must be a tuple or list, not {type(value).__name__}")


def long_way(
    family: Family, arrays: Sequence[Any], scalars: Any, stream: Any, launches: bool = True
) -> Shortcut | None:
    """Check the call, load its kernel, and launch it if ``launches``."""
    handle = None if stream is None else stream_handle(stream)
    check_sequence("scalars", scalars)
    roles = family.roles + (SCALAR,) * len(scalars)
    geometries: list[Geometry | None] = []
    pointers, present = [], []
    for role, value in zip(roles, (*arrays, *scalars), strict=True):
        geometry = None
        if role is not SCALAR or not isinstance(value, _NUMBER):
            pointer, geometry = library_of(type(value)).read(value, role)
            pointers.append(pointer)
            present.append(value)
        geometries.append(geometry)
    call = call_of(family, tuple(geometries), tuple([p % ALIGNMENT for p in pointers]))
    call.check_apart(pointers)
    if call.numbers:
        call.with_numbers([0] * len(scalars), scalars)  # refuse bad ones before compiling
    if not call.written or (ready := call.ready(gpu := call.device(pointers))) is None:
        return None
    if launches:
        arguments: Sequence[int] = call.arguments(ready, pointers)
        if call.numbers:
            arguments = call.with_numbers(arguments, scalars)
        written = [present[k] for k in call.written]
        others = [array for k, array in enumerate(present) if k not in call.written]
        queue(ready.launch, arguments, gpu, handle, written + others)
        for array in written:
            library_of(type(array)).mark_written(array)
    recogniser = library_of(type(present[0])).recogniser(present)
    return recogniser and _shortcut(call, ready, gpu, recogniser, len(scalars))


def _shortcut(
    call: Call, ready: Ready, gpu: Device, recogniser: Recogniser, scalar_count: int
) -> Shortcut:
    alike, pointer_of, current_stream, is_watched, check_memory, mark_written, hastened = recogniser
    launch, by_value, first = ready.launch, call.numbers, call.written[0]
    ordinal = gpu.ordinal
    # Given one index, an itemgetter gives no tuple.
    which: Sequence[Any] = call.written if len(call.written) > 1 else [slice(first, first + 1)]
    written = operator.itemgetter(*which)
    # An allocator hands out the same addresses again and again, and they need one check.
    arguments_at: dict[tuple[int, ...], Packed] = {}

    def admit(arrays: Sequence[Any], pointers: tuple[int, ...]) -> Sequence[int] | None:
        for k in call.filled:
            if pointers[k] % ALIGNMENT != call.leads[k]:
                return None
            if check_memory:
                check_memory(arrays[k], pointers[k], call.ranges[k][1])
        call.check_apart(pointers)
        if len(arguments_at) >= _MOST_ADDRESSES:
            arguments_at.clear()
        arguments = arguments_at[pointers] = Packed(call.arguments(ready, pointers))
        return arguments

    def shortcut(arrays: tuple[Any, ...], scalars: Any, stream: Any) -> bool:
        if type(scalars) not in _SEQUENCES or len(scalars) != scalar_count:
            return False
        if by_value:
            for k, scalar in enumerate(scalars):
                if k not in by_value:
                    arrays += (scalar,)
                elif not isinstance(scalar, _NUMBER):
                    return False
        elif scalars:
            arrays = (*arrays, *scalars)
        if (is_watched and is_watched()) or not alike(*arrays):
            return False
        pointers = (*map(pointer_of, arrays),)
        arguments: Sequence[int] | None = arguments_at.get(pointers) or admit(arrays, pointers)
        if arguments is None:
            return False
        if by_value:
            arguments = call.with_numbers(arguments, scalars)
        launch(current_stream(ordinal) if stream is None else stream_handle(stream), arguments)
        if mark_written:
            mark_written(written(arrays))
        return True

    def plain_copy(arrays: tuple[Any, ...], scalars: Any, stream: Any) -> bool:
        """The commonest call, with nothing to loop over."""
        src, dst = arrays
        if scalars is _NO_SCALARS and stream is None:
            if (is_watched and is_watched()) or not alike(src, dst):
                return False
            if arguments := arguments_at.get((pointer_of(src), pointer_of(dst))):
                launch(current_stream(ordinal), arguments)
                if mark_written:
                    mark_written((dst,))
                return True
        return shortcut(arrays, scalars, stream)

    def repeater_at(src: int, dst: int, stream: int) -> Repeater | None:
        arguments = arguments_at.get((src, dst))
        return None if arguments is None else repeater(launch, stream, arguments)

    if (len(call.views), call.written, scalar_count) != (2, [1], 0):
        return Shortcut(shortcut)
    return Shortcut(plain_copy, hastened and functools.partial(hastened, gpu, repeater_at))
