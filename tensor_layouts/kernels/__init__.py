"""The kernel generator. It needs no GPU and no CUDA until a kernel is compiled or launched."""

from typing import TYPE_CHECKING

from tensor_layouts.lazy import load_on_first_use

if TYPE_CHECKING:
    from tensor_layouts.dtypes import DTypeError
    from tensor_layouts.kernels import ops
    from tensor_layouts.kernels.kernel import CopyKernel, copy_kernel
    from tensor_layouts.kernels.numerics import TraceError
    from tensor_layouts.kernels.plans import Plan
    from tensor_layouts.kernels.quantize import ScaledKernel, dequantize_kernel, quantize_kernel
    from tensor_layouts.kernels.recipes import Recipe
    from tensor_layouts.kernels.scaled import Scaled, scale_layout
    from tensor_layouts.kernels.simulator.threads import SimulationError
else:
    _HOMES = {
        "CopyKernel": "kernels.kernel",
        "DTypeError": "dtypes",
        "Plan": "kernels.plans",
        "Recipe": "kernels.recipes",
        "Scaled": "kernels.scaled",
        "ScaledKernel": "kernels.quantize",
        "SimulationError": "kernels.simulator.threads",
        "TraceError": "kernels.numerics",
        "copy_kernel": "kernels.kernel",
        "dequantize_kernel": "kernels.quantize",
        "device": "kernels.device",
        "ops": "kernels.ops",
        "quantize_kernel": "kernels.quantize",
        "scale_layout": "kernels.scaled",
    }
    __getattr__, __dir__ = load_on_first_use(globals(), _HOMES)

__all__ = [
    "CopyKernel",
    "DTypeError",
    "Plan",
    "Recipe",
    "Scaled",
    "ScaledKernel",
    "SimulationError",
    "TraceError",
    "copy_kernel",
    "dequantize_kernel",
    "ops",
    "quantize_kernel",
    "scale_layout",
]
