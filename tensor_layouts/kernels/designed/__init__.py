"""Copy kernels whose tile, threads and shared layout are the caller's, not the planner's."""

from tensor_layouts.kernels.designed.build import DesignedBuild
from tensor_layouts.kernels.designed.design import Choices, Operand

__all__ = ["Choices", "DesignedBuild", "Operand"]
