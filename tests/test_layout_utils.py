import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import strategies as some
from support.laws import mode_sizes, values

from tensor_layouts import ComposedLayout, Layout, LayoutError
from tensor_layouts.layout_utils import (
    make_layout_like,
    make_ordered_layout,
    round_up,
    tile_to_shape,
)


@given(some.extent_lists(), st.data())
def test_an_ordered_layout_is_compact_with_the_lowest_place_fastest(shape, data):
    order = data.draw(st.permutations(range(len(shape))))
    layout = make_ordered_layout(shape, order)
    in_order = Layout(*(layout[order.index(place)] for place in range(len(shape))))
    assert values(in_order) == list(range(len(layout)))


@given(some.compact(limit=16), some.swizzles(), st.lists(st.integers(1, 2), min_size=5, max_size=5))
def test_a_block_repeats_to_the_shape_without_overlap(inner, swizzle, repeats):
    block, sizes = ComposedLayout(swizzle, inner), mode_sizes(inner)
    target = [n * k for n, k in zip([*sizes, 1], repeats, strict=False)]
    result = tile_to_shape(block, tuple(target))
    assert mode_sizes(result) == target
    assert sorted(map(swizzle, values(result))) == list(range(len(result)))
    for coordinate in itertools.product(*map(range, sizes)):
        own = coordinate if isinstance(inner.shape, tuple) else coordinate[0]
        assert result(*coordinate, 0) == block(own)


def test_the_order_arranges_the_repeats():
    assert tile_to_shape(Layout((2, 2)), (4, 6), (1, 0)).stride == ((1, 12), (2, 4))


def test_a_block_must_divide_the_target():
    with pytest.raises(LayoutError, match="2 does not divide 5"):
        tile_to_shape(Layout((2, 2)), (5, 4))


def test_small_helpers():
    assert [round_up(value, 4) for value in (-5, 0, 4, 5)] == [-4, 0, 4, 8]
    assert make_layout_like(Layout((4, 8), (8, 1)), (2, 2)) == Layout((2, 2), (8, 1))
    assert make_ordered_layout((2, (3, 4)), (1, 0)) == Layout((2, (3, 4)), (12, (1, 3)))
