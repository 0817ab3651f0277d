"""Intel's DPAS instruction, as the work items of a subgroup see it.

A subgroup has 16 work items on Xe-HPC and 8 on Xe-HPG, and each holds one column of B and of C.
K is eight 32-bit words. Each atom in a ``MMA_ATOMS_*`` list is also a constant of its own name.

>>> from tensor_layouts.atoms_xe import XeHPG_8x8x16_F32F16F16_DPAS as atom
>>> print(atom.a_layout)
(8, (2, 8)) : (16, (8, 1))
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensor_layouts.atoms import MMAAtom, as_count, by_name, thread_values
from tensor_layouts.errors import LayoutError, operation

__all__ = ["MMA_ATOMS_XeHPC", "MMA_ATOMS_XeHPG", "make_dpas_atom"]

# The accumulator, the operands' width in bits, and their name in vISA.
_TYPES = {
    "F16": ("F32", 16, "hf"),
    "BF16": ("F32", 16, "bf"),
    "TF32": ("F32", 32, "tf32"),
    "I8": ("I32", 8, "s8"),
}


@operation
def make_dpas_atom(name: str, inst: str, m: int, n: int, k: int) -> MMAAtom:
    """A DPAS atom: ``m`` is the repeat count, up to 8, and ``n`` the subgroup size, 8 or 16."""
    m, n, k = (as_count(count, "each size") for count in (m, n, k))
    if m > 8 or n not in (8, 16) or k not in (8, 16, 32, 64):
        raise LayoutError("DPAS has m up to 8, n of 8 or 16, and k of 8, 16, 32 or 64")
    # The work items split each row of A evenly; if it is too short, they span two rows.
    across = min(n, k)
    pack, rows = k // across, n // across
    if m % rows:
        raise LayoutError(f"{n} work items span {rows} rows of {k}, so m must be even")
    a = thread_values([(across, pack * m), (rows, 1)], [(pack, m), (m // rows, rows)])
    b, c = thread_values([(n, 1)], [(k, n)]), thread_values([(n, m)], [(m, 1)])
    return MMAAtom(name, inst, (m, n, k), None, a, b, c)


def _dpas(family: str, n: int, ab: str) -> MMAAtom:
    d, bits, precision = _TYPES[ab]
    k = 8 * 32 // bits
    name, inst = f"{family}_8x{n}x{k}_{d}{ab}{ab}_DPAS", f"dpas.{precision}.{precision}.8.8 ({n})"
    return make_dpas_atom(name, inst, 8, n, k)


MMA_ATOMS_XeHPC = [_dpas("XeHPC", 16, ab) for ab in _TYPES]
MMA_ATOMS_XeHPG = [_dpas("XeHPG", 8, ab) for ab in _TYPES if ab != "TF32"]

_ATOMS = by_name(MMA_ATOMS_XeHPC, MMA_ATOMS_XeHPG)
# Meta's library names the same instructions with other sizes.
_ATOMS |= {
    f"{prefix}_{atom.name.split('_', 2)[2]}": atom
    for prefix, atoms in (("XeHPC_8x8x8", MMA_ATOMS_XeHPC), ("XeHPG_8x16x8", MMA_ATOMS_XeHPG))
    for atom in atoms
}
globals().update(_ATOMS)
__all__ += list(_ATOMS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
