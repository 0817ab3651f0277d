"""The function that a copy applies to each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tensor_layouts.kernels.dtypes import DType, DTypeError, as_dtype

__all__ = ["Elementwise", "elementwise"]


@dataclass(frozen=True)
class Elementwise:
    src: DType
    dst: DType
    work: DType
    is_identity: bool = True
    scalar_count: int = 0
    cost: int = 0

    def __str__(self) -> str:
        return f"copy {self.src}"

    def evaluate(self, bits: NDArray[Any], scalars: Sequence[Any] = ()) -> NDArray[Any]:
        return bits

    def cuda(self, name: str) -> tuple[str, ...]:
        word = "unsigned long long" if self.src.itemsize == 8 else "unsigned"
        return (f"__device__ __forceinline__ {word} {name}({word} x) {{ return x; }}",)


def elementwise(
    src: DType, dst: DType, *, fn: Callable[..., Any] | None = None, saturate: bool = False
) -> Elementwise:
    if src != dst or fn is not None or saturate:
        raise DTypeError(f"cannot convert {src} to {dst}")
    return Elementwise(src, dst, as_dtype("float32"))
