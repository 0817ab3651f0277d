"""Our atoms and layouts as CuTe's C++ types, and CuTe's answers as our layouts."""

import re

import tensor_layouts
from oracle import cpp
from oracle.codec import decode
from oracle.python_api import from_python, to_python

TYPES = {"F16": "half_t", "BF16": "bfloat16_t", "TF32": "tfloat32_t", "F32": "float"}


def cpp_type(value):
    return cpp.cpp_type(from_python(value))


def from_json(data):
    return to_python(tensor_layouts, decode(data))


def cute_operation(atom):
    """The operation whose MMA_Traits or Copy_Traits describe the atom."""
    name = atom.name
    if match := re.fullmatch(r"UniversalCopy_(\d+)b", name):
        return f"UniversalCopy<uint_bit_t<{match[1]}>>"
    if match := re.fullmatch(r"(SM80_CP_ASYNC_\w+)_(\d+)B", name):
        return f"{match[1]}<uint_byte_t<{match[2]}>>"
    if match := re.fullmatch(r"SM90_(64x\w+_[RS]S)(_SPARSE)?", name):
        stem = f"SM90::GMMA::{'SPARSE::GMMA' if match[2] else 'MMA'}_{match[1]}"
        if re.search(r"F16_[RS]S", name):
            return f"{stem}<GMMA::Major::K, GMMA::Major::K>"
        return f"{stem}_TN" + ("" if "S32" in name and not match[2] else "<>")
    if match := re.match(r"SM100_(\d+)x(\d+)x\d+_(F16|F32)(F16|BF16|TF32)", name):
        m, n, d, ab = match.groups()
        types = f"{TYPES[ab]}, {TYPES[ab]}, {TYPES[d]}"
        kind = "TF32" if ab == "TF32" else "F16BF16"
        return f"SM100_MMA_{kind}_SS<{types}, {m}, {n}, UMMA::Major::K, UMMA::Major::K>"
    if match := re.match(r"SM120_(16x8x\d+)_(F16|F32)", name):
        sparse = name.endswith("SPARSE")
        stem = f"{'SPARSE::SM120_SPARSE' if sparse else 'SM120'}_{match[1]}_TN"
        if "e2m1" in atom.ptx:
            return (
                f"SM120::BLOCKSCALED::{stem}_VS<float_e2m1_t,float_e2m1_t,float,float_ue8m0_t,32>"
            )
        return f"{'SM120::' * sparse}{stem}<float_e4m3_t, float_e4m3_t, {TYPES[match[2]]}>"
    return name
