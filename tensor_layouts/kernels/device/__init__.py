"""Code for your own kernel: index functions, and ``__device__`` functions that copy a tile."""

from tensor_layouts.kernels.device.copies import CopyFunction, access_of, copy_function
from tensor_layouts.kernels.device.index import index_function
from tensor_layouts.kernels.device.spaces import Global, Registers, Shared
from tensor_layouts.kernels.device.sync import SYNC_SOURCE
from tensor_layouts.kernels.device.tensor_map import TensorMap
from tensor_layouts.kernels.device.tma import TmaFunction, tma_function

__all__ = [
    "SYNC_SOURCE",
    "CopyFunction",
    "Global",
    "Registers",
    "Shared",
    "TensorMap",
    "TmaFunction",
    "access_of",
    "copy_function",
    "index_function",
    "tma_function",
]
