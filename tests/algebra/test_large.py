"""Closed forms: these answers must come at sizes where enumeration is refused."""

import pytest

import tensor_layouts as tl
from tensor_layouts import ComposedLayout, Layout, LayoutError, Swizzle, complement, cosize
from tensor_layouts.core import limits

SWIZZLES = [Swizzle(3, 3, 3), Swizzle(5, 0, 5), Swizzle(2, 4, -3)]


@pytest.fixture(autouse=True)
def _few_visits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ENUMERATION", 1 << 14)


@pytest.fixture(params=[(side, pad) for side in (4096, 2**20, 10**6 + 1) for pad in (0, 1, 8)])
def matrix(request):
    side, pad = request.param
    return Layout((side, side), (side + pad, 1))


@pytest.fixture(params=[(swizzle, offset) for swizzle in SWIZZLES for offset in (0, 5)])
def layout(request, matrix):
    swizzle, offset = request.param
    return ComposedLayout(swizzle, matrix, offset=offset)


def test_questions_about_a_swizzled_matrix(layout):
    last = layout.shape[0] - 1
    ends = [{layout(row, abs(row - k)) for k in range(600)} for row in (0, last)]
    assert cosize(layout) == max(ends[1]) + 1

    for coordinate, point in ((7, None), (7, last)), ((None, 7), (last, 7)):
        sliced, offset = tl.slice_and_offset(coordinate, layout)
        assert offset + sliced(last) == layout(point)

    copies = complement(layout.inner, 2**44)
    if ends[1].isdisjoint(value + copies(1) for value in ends[0]):
        assert complement(layout, 2**44) == copies
    else:
        with pytest.raises(LayoutError, match="overlap"):
            complement(layout, 2**44)
    assert complement(layout) == Layout(1, 0)


def test_a_column_under_a_swizzle_decays():
    layout = tl.tile_to_shape(
        tl.compose(Swizzle(3, 3, 3), Layout((8, 64), (64, 1))), (2**20, 2**20)
    )
    sliced, offset = tl.slice_and_offset((None, 9), layout)
    assert isinstance(sliced, Layout)
    assert [offset + sliced(row) for row in (5, 2**20 - 1)] == [layout(5, 9), layout(2**20 - 1, 9)]


@pytest.mark.parametrize(
    ("inner", "offset"),
    [
        (Layout((2**20, 2**20), (2, 2**21)), 1),
        (Layout((2**20, 2**20), (2**22, 1)), 5),
        (Layout((8, 2**37), (1, 2**10)), 0),
    ],
)
def test_a_swizzled_layout_with_gaps_has_its_inner_complement(inner, offset):
    layout = ComposedLayout(Swizzle(3, 3, 3), inner, offset=offset)
    assert complement(layout, 2**50) == complement(inner, 2**50)


def test_copies_that_overlap_are_reported_as_such():
    layout = tl.compose(Swizzle(5, 0, 5), Layout((2**20, 2**20), (2, 2**21)))
    with pytest.raises(LayoutError, match="overlap at"):
        complement(layout)


@pytest.mark.parametrize("swizzle", [Swizzle(20, 0, 20), Swizzle(3, 30, 3), Swizzle(20, 0, -20)])
def test_wide_swizzles(swizzle):
    layout = tl.compose(swizzle, Layout((2**20, 2**20), (2**20, 1)))
    assert cosize(layout) == tl.size(tl.right_inverse(layout)) == 2**40
    assert complement(layout, 2**41) == Layout(2, 2**40)
    assert tl.left_inverse(layout)(layout(2**40 - 12345)) == 2**40 - 12345


def test_other_composed_forms():
    rows = Layout((2**20, 2**20), (2**20, 1))
    swizzled = tl.compose(Swizzle(3, 3, 3), rows)
    assert cosize(tl.compose(Swizzle(1, 0, 1), swizzled)) == 2**40
    assert cosize(tl.compose(Layout(2**40, 3), swizzled)) == 3 * (2**40 - 1) + 1
    shifted = ComposedLayout(Swizzle(3, 3, 3), rows, offset=2**20)
    assert cosize(tl.right_inverse(shifted)) == 2**40 - 1
    padded = ComposedLayout(Swizzle(3, 3, 3), Layout((2**20, 2**20), (2**20 + 8, 1)), offset=4)
    assert padded(tl.right_inverse(padded)(1000)) == 1000
    assert tl.max_common_vector(swizzled, swizzled) == 2**40


def test_what_has_no_closed_form_is_refused_at_the_limit():
    with pytest.raises(LayoutError, match="limit"):
        cosize(ComposedLayout(abs, Layout(2**40)))
