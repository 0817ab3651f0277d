"""Casts and elementwise functions, defined to the bit.

`trace` turns a user's function into typed steps. The ``host`` modules evaluate those steps and
the final cast with NumPy, and the ``device`` modules write them as CUDA C++.
"""

from tensor_layouts.kernels.numerics.constants import constant_bits, constant_literal
from tensor_layouts.kernels.numerics.function import Elementwise, elementwise
from tensor_layouts.kernels.numerics.trace import TraceError

__all__ = ["Elementwise", "TraceError", "constant_bits", "constant_literal", "elementwise"]
