"""Intel's AMX tile instructions, which one thread runs on registers of 16 rows of 64 bytes.

A value is a position in the tile register, row by row. A and C are stored row-major. Each 32-bit
word of B's register holds adjacent elements along K, of one column.

>>> print(AMX_16x16x32_F32BF16BF16F32.b_layout)
(1, (2, 16, 16)) : (0, (16, 1, 32))
"""

from __future__ import annotations

from tensor_layouts.atoms import MMAAtom, thread_values
from tensor_layouts.core.layout import Layout

__all__ = [
    "AMX_16x16x32_F32BF16BF16F32",
    "AMX_16x16x32_F32F16F16F32",
    "AMX_16x16x64_S32S8S8S32",
    "AMX_16x16x64_S32S8U8S32",
    "AMX_16x16x64_S32U8S8S32",
    "AMX_16x16x64_S32U8U8S32",
]


def _tile_product(types: str, inst: str, *, per_word: int) -> MMAAtom:
    k = 16 * per_word
    a = thread_values([], [(k, 16), (16, 1)])
    b = thread_values([], [(per_word, 16), (16, 1), (16, 16 * per_word)])
    c = thread_values([], [(16, 16), (16, 1)])
    return MMAAtom(f"AMX_16x16x{k}_{types}", inst, (16, 16, k), Layout(1, 0), a, b, c)


AMX_16x16x32_F32BF16BF16F32 = _tile_product("F32BF16BF16F32", "tdpbf16ps", per_word=2)
AMX_16x16x32_F32F16F16F32 = _tile_product("F32F16F16F32", "tdpfp16ps", per_word=2)
AMX_16x16x64_S32S8S8S32 = _tile_product("S32S8S8S32", "tdpbssd", per_word=4)
AMX_16x16x64_S32S8U8S32 = _tile_product("S32S8U8S32", "tdpbsud", per_word=4)
AMX_16x16x64_S32U8S8S32 = _tile_product("S32U8S8S32", "tdpbusd", per_word=4)
AMX_16x16x64_S32U8U8S32 = _tile_product("S32U8U8S32", "tdpbuud", per_word=4)
