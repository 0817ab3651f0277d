"""What the runtime asks of an array library."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensor_layouts.runtime.driver import Device, Repeater
from tensor_layouts.runtime.views import Geometry

__all__ = ["Library", "Move", "Recogniser", "RepeaterAt", "Role", "host_array"]


Move = Callable[..., None]
"""A prepared call: ``move(src, dst, scalars=, stream=)``."""
RepeaterAt = Callable[[int, int, int], Repeater | None]
"""Takes two pointers and a stream. Gives None until those pointers have passed the checks."""


class Role(NamedTuple):
    """What an array is to a kernel."""

    name: str
    written: bool = False


class Recogniser(NamedTuple):
    """A library's quickest ways to handle arrays like some that have passed every check."""

    alike: Callable[..., bool]
    """Whether its arguments are like those in all but their addresses and contents."""
    pointer: Callable[[Any], int]
    stream: Callable[[int], int]
    """The current stream of a device."""
    is_watched: Callable[[], Any] | None = None
    """Whether the library is now in a state, such as tracing, that needs every check."""
    check_memory: Callable[[Any, int, int], None] | None = None
    """Takes an array, its pointer, and how many bytes it reaches from there."""
    mark_written: Callable[[Sequence[Any]], None] | None = None
    hastened: Callable[[Device, RepeaterAt, Move], Move] | None = None
    """For a source and a destination: all of the above in one function, in front of a `Move`."""


class Library(abc.ABC):
    has_current_stream = False
    """If so, it frees memory in that stream's order. The arrays of any other library are held."""

    @abc.abstractmethod
    def read(self, array: Any, role: Role) -> tuple[int, Geometry]:
        """The pointer and the geometry of an array, or an error if it cannot play the role."""

    @abc.abstractmethod
    def stream(self, array: Any, ordinal: int) -> int | None:
        """The stream that the array is in use on, if that is known."""

    def hand_over(self, array: Any, stream: int) -> object:
        """Say which stream will use the array. The result keeps its memory alive, or is None."""
        return None

    def mark_written(self, array: Any) -> None:
        """Say that a kernel has been queued to write the array."""
        return

    def recogniser(self, arrays: Sequence[Any]) -> Recogniser | None:
        return None


def host_array(array: Any) -> TypeError:
    kind = f"{type(array).__module__}.{type(array).__name__}"
    return TypeError(f"expected a CUDA device array, not a {kind} in host memory")
