"""Casts and elementwise functions, defined to the bit."""

from tensor_layouts.kernels.numerics.function import Elementwise, elementwise

__all__ = ["Elementwise", "elementwise"]
