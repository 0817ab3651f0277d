import itertools

import galois
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.small_layouts import layouts, plain, swizzles, values

from tensor_layouts import (
    ComposedLayout,
    Layout,
    Swizzle,
    UnsupportedComposedLayoutError,
    compatible,
    is_affine,
    right_inverse,
)
from tensor_layouts.analysis import from_F2_matrix, to_F2_matrix

TILE = ComposedLayout(Swizzle(3, 3, 3), Layout((8, 64), (64, 1)))


def values_of(matrix):
    rows = np.array(matrix, dtype=int)
    bits = np.arange(1 << rows.shape[1]) >> np.arange(rows.shape[1])[:, None] & 1
    return ((1 << np.arange(len(rows))) @ (rows @ bits % 2)).tolist()


def is_linear(offsets):
    count = len(offsets)
    pairs = ((i, i & -i) for i in range(count))
    sums = all(offsets[i] == offsets[low] ^ offsets[i ^ low] for i, low in pairs)
    return count & (count - 1) == 0 and min(offsets) >= 0 and sums


def has_offset_or_inner_swizzle(layout):
    return isinstance(layout, ComposedLayout) and (
        layout.offset
        or isinstance(layout.inner, Swizzle)
        or has_offset_or_inner_swizzle(layout.inner)
    )


@settings(max_examples=300)
@given(layouts)
def test_exactly_the_linear_layouts_have_a_matrix(layout):
    offsets = values(layout)
    if is_linear(offsets) and not has_offset_or_inner_swizzle(layout):
        assert values_of(to_F2_matrix(layout)) == offsets
    else:
        with pytest.raises(ValueError, match=r"^to_F2_matrix"):
            to_F2_matrix(layout)


@given(st.lists(st.lists(st.integers(0, 1), min_size=5, max_size=5), min_size=1, max_size=6))
def test_every_matrix_has_a_layout(matrix):
    for shape in (32, (4, 8), ((2, 1), (4, 4))):
        layout = from_F2_matrix(matrix, shape)
        assert values(layout) == values_of(matrix) and compatible(shape, layout.shape)


@given(swizzles, plain.filter(lambda layout: is_linear(values(layout))))
def test_the_simplest_form_is_found(swizzle, layout):
    found = from_F2_matrix(to_F2_matrix(layout), layout.shape)
    assert is_affine(found) and not found._kind
    found = from_F2_matrix(to_F2_matrix(ComposedLayout(swizzle, layout)), layout.shape)
    assert not getattr(found, "inner", found)._kind


def test_the_round_trip_keeps_a_swizzled_tile():
    matrix = to_F2_matrix(TILE)
    for form in (matrix, np.array(matrix, bool), np.array(matrix, float), galois.GF2(matrix)):
        assert from_F2_matrix(form, (8, 64)) == TILE


def test_a_swizzle_may_write_above_the_inner_range():
    matrix = to_F2_matrix(ComposedLayout(Swizzle(1, 0, -2), Layout(4, 1)))
    assert len(matrix) == 3 and values_of(matrix) == [0, 5, 2, 7]


def test_a_single_element_and_wide_offsets():
    assert to_F2_matrix(Layout(1, 0)) == [[]] and from_F2_matrix([[]], 1) == Layout(1, 0)
    wide = Layout((1 << 40, 1 << 40), (1 << 40, 1))
    assert from_F2_matrix(to_F2_matrix(wide), wide.shape) == wide


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        (Layout(4, 3), "carries"),
        (Layout((2, 2), (1, 1)), "carries"),
        (Layout((8, 64), (72, 1)), "carries"),
        (Layout((1 << 20, 1 << 20), (3 << 19, 1)), "carries"),
        (Layout(6, 1), "power of two"),
        (Layout(4, -1), "negative"),
        (ComposedLayout(Swizzle(1, 0, 1), Layout(4), offset=4), "offset"),
    ],
)
def test_non_linear_layouts_are_refused_with_the_reason(layout, reason):
    with pytest.raises(ValueError, match=f": .*{reason}"):
        to_F2_matrix(layout)


def test_the_inverse_form_raises_both_kinds_of_error():
    inverse = right_inverse(ComposedLayout(Swizzle(1, 0, 1), Layout(4), offset=4))
    for error in (ValueError, UnsupportedComposedLayoutError):
        with pytest.raises(error, match="inverse form"):
            to_F2_matrix(inverse)


def test_malformed_matrices_are_refused():
    matrices = [[], [1, 0], [[1, 0], [1]], [[2, 0]], [["1", "0"]], [[0.5, 1]], [[1]], None]
    for matrix, shape in [*itertools.product(matrices, [4]), ([[1, 0]], 3), ([[1, 0]], 8)]:
        with pytest.raises(ValueError, match=r"^from_F2_matrix"):
            from_F2_matrix(matrix, shape)
