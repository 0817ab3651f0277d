"""Run each mma.sync on registers that were filled by its atom's layouts."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.gpu import needs_gpu

from tensor_layouts import Layout, size
from tensor_layouts import atoms_nv as nv
from tensor_layouts.core.tables import table

FAMILIES = {
    70: nv.MMA_ATOMS_SM70,
    75: nv.MMA_ATOMS_SM75,
    80: nv.MMA_ATOMS_SM80,
    89: nv.MMA_ATOMS_SM89,
    90: [atom for atom in nv.MMA_ATOMS_SM90 if "C64" not in atom.name],
}
DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "s8": np.int8,
    "s32": np.int32,
}
# An inline-assembly constraint and its C type, where a register is not just 32 bits.
REGISTERS = {"f32": ("f", "float"), "f64": ("d", "double")}


def types_of(atom):
    """Those of D, A and B."""
    return re.search(r"(?:row|col)\.(?:row|col)\.(\w+)\.(\w+)\.(\w+)", atom.ptx).groups()


def registers(atom, layout, matrix, element):
    """The bytes of each lane's registers."""
    held = matrix.ravel("F")[table(layout)].reshape(-1, size(layout[0])).T
    lanes = np.zeros((32, held.shape[1]), int)
    lanes[table(atom.thr_id or Layout(32))] = held
    if element == "b1":
        return np.packbits(lanes, axis=1, bitorder="little")
    if element == "s4":
        return (lanes[:, ::2] | lanes[:, 1::2] << 4).astype(np.uint8)
    return lanes.astype(np.float32).astype(DTYPES[element]).view(np.uint8)


def operands(atom):
    """The registers of C, A and B, and those expected of D."""
    (m, n, k), (d_type, a_type, b_type) = atom.shape_mnk, types_of(atom)
    rng, bound = np.random.default_rng(0), 2 if a_type == "b1" else 5
    a, b, c = (rng.integers(bound, size=shape) for shape in ((m, k), (n, k), (m, n)))
    d = c + ((a[:, None] ^ b).sum(axis=2) if a_type == "b1" else a @ b.T)
    return (
        registers(atom, atom.c_layout, c, d_type),
        registers(atom, atom.a_layout, a, a_type),
        registers(atom, atom.b_layout, b, b_type),
        registers(atom, atom.c_layout, d, d_type),
    )


def kernel(atom):
    parameters, groups, bindings = [], [], []
    for name, element, held in zip("cab", types_of(atom), operands(atom), strict=False):
        constraint, c_type = REGISTERS.get(element, ("r", "unsigned"))
        count = held.shape[1] // (8 if element == "f64" else 4)
        first, access = sum(map(len, bindings)), "+" * (name == "c") + constraint
        parameters.append(f"{c_type}* {name}")
        groups.append("{" + ",".join(f"%{first + i}" for i in range(count)) + "}")
        bindings.append([f'"{access}"({name}[threadIdx.x * {count} + {i}])' for i in range(count)])
    return (
        f'extern "C" __global__ void {atom.name}({", ".join(parameters)}) {{\n'
        f'  asm volatile("{atom.ptx} {", ".join([*groups, groups[0]])};"\n'
        f"    : {', '.join(bindings[0])} : {', '.join(bindings[1] + bindings[2])});\n}}\n"
    )


@needs_gpu
def test_the_tensor_cores_agree_with_the_layouts():
    cupy = pytest.importorskip("cupy", reason="reaches the GPU through CuPy")
    capability = int(cupy.cuda.Device().compute_capability)
    atoms = [atom for sm, family in FAMILIES.items() if sm <= capability for atom in family]
    module = cupy.RawModule(code="".join(map(kernel, atoms)))
    wrong = []
    for atom in atoms:
        *inputs, expected = operands(atom)
        c, a, b = (cupy.asarray(np.ascontiguousarray(held)) for held in inputs)
        module.get_function(atom.name)((1,), (32,), (c, a, b))
        if not np.array_equal(c.get(), expected):
            wrong.append(atom.name)
    assert atoms
    assert wrong == []
