"""The matrix instructions that read shared memory: SM90's wgmma and SM100's tcgen05.mma."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from tensor_layouts.atoms import MMAAtom, as_count
from tensor_layouts.atoms_nv.fragments import TYPE_BITS, fragment, pack_of
from tensor_layouts.core.layout import Layout
from tensor_layouts.errors import LayoutError, operation

__all__ = [
    "MMA_ATOMS_SM90_GMMA",
    "MMA_ATOMS_SM90_GMMA_EXT",
    "MMA_ATOMS_SM90_GMMA_RS",
    "MMA_ATOMS_SM90_GMMA_SPARSE",
    "MMA_ATOMS_SM100_UMMA",
    "gmma_ab_layout",
    "gmma_c_layout",
    "make_gmma_atom_rs",
    "make_gmma_atom_ss",
    "make_gmma_sparse_atom_rs",
    "make_gmma_sparse_atom_ss",
    "make_umma_atom_ss",
    "umma_layout",
]

# The operand types of each accumulator type; the first is the default.
_GMMA_TYPES = {
    "F16": ("F16", "E4M3", "E5M2"),
    "F32": ("F16", "BF16", "TF32", "E4M3", "E5M2"),
    "S32": ("S8", "U8"),
}
_UMMA_TYPES = _GMMA_TYPES | {"F16": (*_GMMA_TYPES["F16"], "BF16")}
_UMMA_KINDS = {"F16": "f16", "BF16": "f16", "TF32": "tf32", "S8": "i8", "U8": "i8"}


@operation
def gmma_c_layout(n: int) -> Layout:
    """A warpgroup's 64 x ``n`` accumulator.

    >>> print(gmma_c_layout(16))
    ((4, 8, 4), (2, 2, 2)) : ((128, 1, 16), (64, 8, 512))
    """
    threads, values = fragment(64, 8, 2)[0], fragment(64, 8, 2)[1]
    # CuTe keeps the mode of the 8-column blocks even when there is only one.
    return Layout(threads, Layout(values[0], values[1], Layout(_width(n) // 8, 64 * 8)))


@operation
def gmma_ab_layout(m: int, k: int) -> Layout:
    """An ``m`` x ``k`` operand in shared memory, which all 128 threads see whole."""
    return Layout(Layout(128, 0), umma_layout(m, k)[1])


@operation
def umma_layout(rows: int, cols: int) -> Layout:
    """A column-major tile that one thread hands to the instruction whole."""
    rows, cols = as_count(rows, "the number of rows"), as_count(cols, "the number of columns")
    return Layout((1, (rows, cols)), (0, (1, rows)))


@operation
def make_gmma_atom_ss(
    n: int, k: int = 16, d_type: str = "F16", ab_type: str | None = None
) -> MMAAtom:
    """The 64 x ``n`` x ``k`` wgmma with A and B in shared memory.

    ``n`` is a multiple of 8 up to 256, and ``k`` elements of ``ab_type`` are 32 bytes.

    >>> make_gmma_atom_ss(40, 32, "F32", "E4M3").ptx
    'wgmma.mma_async.sync.aligned.m64n40k32.f32.e4m3.e4m3'
    """
    return _gmma(n, k, d_type, ab_type, registers=False, sparse=False)


@operation
def make_gmma_atom_rs(
    n: int, k: int = 16, d_type: str = "F16", ab_type: str | None = None
) -> MMAAtom:
    """`make_gmma_atom_ss` with A in registers."""
    return _gmma(n, k, d_type, ab_type, registers=True, sparse=False)


@operation
def make_gmma_sparse_atom_ss(
    n: int, k: int = 32, d_type: str = "F16", ab_type: str | None = None
) -> MMAAtom:
    """`make_gmma_atom_ss` with a sparse A and twice the ``k``. Layouts count A's zeros too."""
    return _gmma(n, k, d_type, ab_type, registers=False, sparse=True)


@operation
def make_gmma_sparse_atom_rs(
    n: int, k: int = 32, d_type: str = "F16", ab_type: str | None = None
) -> MMAAtom:
    """`make_gmma_sparse_atom_ss` with A in registers."""
    return _gmma(n, k, d_type, ab_type, registers=True, sparse=True)


@operation
def make_umma_atom_ss(
    m: int, n: int, k: int = 16, d_type: str = "F16", ab_type: str | None = None
) -> MMAAtom:
    """The tcgen05.mma of one thread block, with A and B in shared memory. ``m`` is 64 or 128."""
    m, n, k = as_count(m, "m"), _width(n), as_count(k, "k")
    if m not in (64, 128):
        raise LayoutError(f"m must be 64 or 128, not {m}")
    ab = _operand_type(_UMMA_TYPES, d_type, ab_type, k, k_bits=256)
    return MMAAtom(
        f"SM100_{m}x{n}x{k}_{d_type}{ab}{ab}_SS",
        f"tcgen05.mma.cta_group::1.kind::{_UMMA_KINDS.get(ab, 'f8f6f4')}",
        (m, n, k),
        Layout(1, 0),
        umma_layout(m, k),
        umma_layout(n, k),
        umma_layout(m, n),
    )


def _gmma(n: int, k: int, d: str, ab: str | None, *, registers: bool, sparse: bool) -> MMAAtom:
    n, k, sparsity = _width(n), as_count(k, "k"), 2 if sparse else 1
    ab = _operand_type(_GMMA_TYPES, d, ab, k, k_bits=256 * sparsity)
    if d == "S32" and n > 32 and n % 16:
        raise LayoutError(f"with integers, an n above 32 must be a multiple of 16, not {n}")
    return MMAAtom(
        f"SM90_64x{n}x{k}_{d}{ab}{ab}_{'RS' if registers else 'SS'}{'_SPARSE' if sparse else ''}",
        f"wgmma.mma_async{'.sp' if sparse else ''}.sync.aligned.m64n{n}k{k}.{d}.{ab}.{ab}".lower(),
        (64, n, k),
        None,
        fragment(64, k, pack_of(ab) * sparsity) if registers else gmma_ab_layout(64, k),
        gmma_ab_layout(n, k),
        gmma_c_layout(n),
    )


def _width(n: int) -> int:
    width = as_count(n, "n")
    if width % 8 or width > 256:
        raise LayoutError(f"n must be a multiple of 8 from 8 to 256, not {width}")
    return width


def _operand_type(
    types: dict[str, tuple[str, ...]], d: str, ab: str | None, k: int, *, k_bits: int
) -> str:
    if d not in types:
        raise LayoutError(f"d_type must be one of {', '.join(types)}, not {d!r}")
    ab = types[d][0] if ab is None else ab
    if ab not in types[d]:
        raise LayoutError(f"{d} accumulates {', '.join(types[d])}, not {ab!r}")
    if k * TYPE_BITS[ab] != k_bits:
        raise LayoutError(f"with {ab} operands k must be {k_bits // TYPE_BITS[ab]}, not {k}")
    return ab


_WIDE = (64, 128, 256)
_POWERS = (8, 16, 32, *_WIDE)
_BASIC = [(n, 16, "F16", "F16") for n in _POWERS]
_EXTENDED = [
    *((n, 16, "F16", "F16") for n in (24, 48, 96, 192)),
    *((n, 16, "F32", "F16") for n in _POWERS),
    *(
        (n, 256 // TYPE_BITS[ab], d, ab)
        for ab, d in [
            ("BF16", "F32"),
            ("TF32", "F32"),
            ("S8", "S32"),
            *product(("E4M3", "E5M2"), ("F32", "F16")),
        ]
        for n in _WIDE
    ),
]

MMA_ATOMS_SM90_GMMA = [make_gmma_atom_ss(*form) for form in _BASIC]
MMA_ATOMS_SM90_GMMA_EXT = [make_gmma_atom_ss(*form) for form in _EXTENDED]
MMA_ATOMS_SM90_GMMA_RS = [make_gmma_atom_rs(*form) for form in _BASIC + _EXTENDED]
MMA_ATOMS_SM90_GMMA_SPARSE = [
    make_gmma_sparse_atom_ss(n, 512 // TYPE_BITS[ab], d, ab)
    for d, ab in (("F16", "F16"), ("F32", "TF32"), ("S32", "S8"))
    for n in _WIDE
]
MMA_ATOMS_SM100_UMMA = [
    *(
        make_umma_atom_ss(m, n, 16, d, ab)
        for d, ab in (("F16", "F16"), ("F32", "F16"), ("F32", "BF16"), ("F16", "BF16"))
        for m, n in product((64, 128), _WIDE)
    ),
    *(
        replace(
            make_umma_atom_ss(m, m, 8, "F32", "TF32"), name=f"SM100_{m}x{m}x8_F32TF32TF32F32_SS"
        )
        for m in (64, 128)
    ),
]
