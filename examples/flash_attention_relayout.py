"""Derive FlashAttention's relayout from the accumulator of one product to an operand of the next.

Attention computes S = Q K^T, turns S into P element by element, and then computes O = P V. So
each thread holds P as the accumulator of the first product, and needs it as the A operand of the
second. Whether that costs anything depends on the instruction and on how the warps are arranged.

Run it with: python examples/flash_attention_relayout.py
"""

from tensor_layouts import Layout, MMAAtom, compose, left_inverse
from tensor_layouts import atoms_nv as nv
from tensor_layouts.tiling import TiledMMA, classify_conversion

QUERIES, KEYS = 128, 64

AMPERE_F16 = nv.SM80_16x8x16_F32F16F16F32_TN
DESIGNS = {
    "mma.sync f16, 4 warps along the queries": (AMPERE_F16, (4, 1)),
    "mma.sync f16, 2 x 2 warps": (AMPERE_F16, (2, 2)),
    "wgmma f16, A in registers": (nv.SM90_64x64x16_F32F16F16_RS, (2, 1)),
    "wgmma fp8, A in registers": (nv.SM90_64x64x32_F32E4M3E4M3_RS, (2, 1)),
}


def held_and_wanted(atom: MMAAtom, warps: tuple[int, int]) -> tuple[Layout, Layout]:
    """P as (thread, value) -> element: after the first product, and for the second."""
    # The keys are N of the first product and K of the second.
    scores = TiledMMA(atom, warps, (QUERIES, KEYS, None))
    output = TiledMMA(atom, warps, (QUERIES, None, KEYS))
    return scores.layout_tv("C"), output.layout_tv("A")


def relayout(held: Layout, wanted: Layout) -> Layout:
    """Operand value -> accumulator register, for threads that keep their own elements."""
    register_of_element = left_inverse(held[1])
    registers: Layout = compose(register_of_element, wanted[1])
    return registers


def main() -> None:
    for title, (atom, warps) in DESIGNS.items():
        held, wanted = held_and_wanted(atom, warps)
        conversion = classify_conversion(held, wanted)
        print(title)
        print(f"  accumulator registers: {Layout(held[1].shape)}")
        if conversion.registers is None:
            print(f"  needs {conversion}")
        else:
            print(f"  read as the operand:   {relayout(held, wanted)}")
            print("  no data moves: the same registers are only indexed anew")


if __name__ == "__main__":
    main()
