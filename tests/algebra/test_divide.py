import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import strategies as some
from support.laws import (
    at,
    attempt,
    combined,
    core_of,
    indices_of,
    is_xor,
    mode_sizes,
    modes_of,
    packing,
    paired,
    sums,
    values,
)

import tensor_layouts as tl
from tensor_layouts import Layout, LayoutError, logical_divide, size, zipped_divide

DIVIDES = st.sampled_from([logical_divide, zipped_divide, tl.tiled_divide, tl.flat_divide])


def halves(mode, leaf, zipped):
    """The values of the first tile, and those at which the tiles start."""
    if leaf is None and zipped and len(modes_of(mode)) == 2:
        return [values(half) for half in modes_of(mode)]
    if leaf in (None, ...):
        return [[0], values(mode)]
    indices = [indices_of(leaf), packing(indices_of(leaf), cover=size(mode))]
    parts = [[at(mode, index) for index in part] for part in indices]
    assert combined(mode, parts) == [at(mode, index) for index in sums(indices)]
    return parts


def check(divide, layout, tiler, result):
    zipped = divide is not logical_divide
    pairs = [halves(mode, leaf, zipped) for mode, leaf in paired(core_of(layout), tiler)]
    tiles, rests = zip(*pairs, strict=True)
    parts = [*tiles, *rests] if zipped else [half for pair in pairs for half in pair]
    assert values(result) == combined(layout, parts)
    if divide in (zipped_divide, tl.tiled_divide):
        assert mode_sizes(result)[0] == size([len(tile) for tile in tiles])


@some.examples(150)
@given(DIVIDES, some.layouts(), st.data())
def test_a_tiler_that_respects_the_modes_always_divides(divide, layout, data):
    tiler = data.draw(some.tilers(layout))
    result = divide(layout, tiler)
    check(divide, layout, tiler, result)
    assert size(result) == size(layout)


@some.examples(200)
@given(DIVIDES, some.layouts(32), st.data())
def test_any_tiler_divides_by_the_law_or_not_at_all(divide, layout, data):
    leaf = st.one_of(st.integers(1, 9), some.plain(6), some.xor_layouts(4))
    tiler = data.draw(some.tilers(layout, lambda _: leaf))
    result = attempt(divide, layout, tiler)
    if isinstance(tiler, Layout | int) and result is not None:
        starts = packing(indices_of(tiler), cover=size(layout))
        assert values(result) == [at(layout, i) for i in sums([indices_of(tiler), starts])]
    elif result is not None:
        check(divide, layout, tiler, result)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 9), st.integers(1, 9))
def test_ragged_tiles_round_up_and_the_identity_shows_what_is_outside(rows, columns, m, n):
    tiled = zipped_divide(tl.make_identity_tensor((rows, columns)), (m, n))
    assert tiled.shape == ((m, n), (-(-rows // m), -(-columns // n)))
    inside = [(row, column) for row, column in tiled if row < rows and column < columns]
    assert sorted(inside) == sorted(Layout((rows, columns)))


def test_the_four_groupings():
    layout, tiler = Layout((8, 6, 5)), (4, 3)
    assert logical_divide(layout, tiler).shape == ((4, 2), (3, 2), 5)
    assert zipped_divide(layout, tiler).shape == ((4, 3), (2, 2, 5))
    assert tl.tiled_divide(layout, tiler).shape == ((4, 3), 2, 2, 5)
    assert tl.flat_divide(layout, tiler).shape == (4, 3, 2, 2, 5)
    assert tl.hier_unzip(logical_divide, layout, tiler) == zipped_divide(layout, tiler)


def test_none_takes_a_mode_of_rank_two_as_split_already():
    layout = Layout(((2, 3), 4))
    assert zipped_divide(layout, (None, 2)).shape == ((2, 2), (3, 2))
    assert zipped_divide(Layout((6, 4)), (None, 2)).shape == ((1, 2), (6, 2))
    assert tl.hier_unzip(logical_divide, layout, (None, 2)).shape == ((1, 2), ((2, 3), 2))


def test_xor_strides_stay_xor_strides():
    layout = Layout((4, 4), (tl.XorStride(5), tl.XorStride(1)))
    assert is_xor(zipped_divide(layout, (2, 2)))


def test_a_tiler_that_leaves_holes_is_refused():
    with pytest.raises(LayoutError, match="holes"):
        logical_divide(Layout(24), Layout((2, 2), (1, 3)))
