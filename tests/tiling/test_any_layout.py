"""A partition of any layout is that layout's values at the partition of its indices."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensor_layouts import ComposedLayout, Layout, Swizzle, XorStride, size
from tensor_layouts import atoms_nv as nv
from tensor_layouts.tiling import (
    TiledMMA,
    local_partition,
    local_tile,
    make_tiled_copy,
    make_tiled_copy_A,
)

MMA = TiledMMA(nv.SM80_16x8x16_F32F16F16F32_TN, (2, 2))
LOAD = make_tiled_copy_A(nv.SM75_U32x4_LDSM_N, MMA, element_bits=16)
WORDS = make_tiled_copy(nv.make_universal_copy_atom(32), (4, 8), (2, 1), element_bits=32)
PARTITIONS = {
    "accumulator": MMA.get_slice(37).partition_C,
    "operand": MMA.get_slice(101).partition_B,
    "ldmatrix": LOAD.get_slice(53).partition_S,
    "words": WORDS.get_slice(21).partition_D,
    "tile": lambda layout: local_tile(layout, (8, 16), (3, None)),
    "share": lambda layout: local_partition(layout, (4, 8), 9),
}

SHAPE = ((8, 8), (4, 8))


def with_strides(strides):
    pair = st.tuples(strides, strides)
    return st.builds(Layout, st.just(SHAPE), st.tuples(pair, pair))


masks = st.sampled_from([1, 4, 8, 32, 72, 256, 512]) | st.integers(1, 1023)
swizzles = st.builds(Swizzle, st.integers(1, 3), st.integers(0, 3), st.just(3))
layouts = st.one_of(
    with_strides(st.integers(-70, 70)),
    with_strides(masks.map(XorStride)),
    st.builds(ComposedLayout, swizzles, with_strides(masks), offset=st.integers(0, 99)),
)


@pytest.mark.parametrize("name", PARTITIONS)
@settings(max_examples=25)
@given(layouts)
def test_partitions_only_rearrange_indices(name, layout):
    indices = PARTITIONS[name](Layout(SHAPE)).to_list()
    assert PARTITIONS[name](layout).to_list() == [layout(index) for index in indices]


def test_a_tile_with_xor_strides_has_a_compact_fragment():
    tile = Layout((64, 64), (XorStride(72), XorStride(1)))
    registers = MMA.get_slice(3).partition_fragment_A(tile)
    assert sorted(map(registers, range(size(registers)))) == list(range(64))
