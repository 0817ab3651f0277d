from hypothesis import given
from hypothesis import strategies as st
from support import strategies as some
from support.laws import at, attempt, values

import tensor_layouts as tl
from tensor_layouts import ComposedLayout, Layout, Swizzle, cosize, size
from tensor_layouts.algebra import linear
from tensor_layouts.algebra.queries import value_range
from tensor_layouts.core import bitmatrix
from tensor_layouts.core.modes import interval_range


@some.examples(400)
@given(
    st.one_of(
        some.offset_layouts(), some.swizzled(offsets=st.integers(-70, 70)), some.inverse_forms()
    )
)
def test_range_and_cosize(layout):
    table = values(layout)
    assert value_range(layout) == (min(table), max(table))
    assert cosize(layout) == max(table) + 1 - (min(table) if isinstance(layout, Layout) else 0)


@given(some.plain(), st.integers(-200, 200), st.integers(0, 200))
def test_the_range_over_an_interval_of_indices(layout, first, more):
    table = [at(layout, index) for index in range(first, first + more + 1)]
    assert interval_range(layout._modes, first, first + more) == (min(table), max(table))


def test_the_cosize_of_coordinates_is_their_box():
    assert cosize(Layout((4, 3), (2 * tl.E(0), tl.E(1)))) == 7 * 3


@some.examples(150)
@given(st.one_of(some.offset_layouts(), some.inverse_forms()))
def test_bit_matrices_have_the_layouts_values(layout):
    table, columns = values(layout), linear.columns(layout)
    if columns is not None:
        assert [bitmatrix.apply(columns, index) for index in range(len(table))] == table
        assert values(linear.from_columns(columns, layout.shape)) == table
    elif isinstance(layout, Layout) and len(table).bit_count() == 1 and min(table) >= 0:
        units = [table[1 << bit] for bit in range(len(table).bit_length() - 1)]
        assert [bitmatrix.apply(units, index) for index in range(len(table))] != table


@st.composite
def similar_layouts(draw):
    first = draw(st.one_of(some.offset_layouts(), some.swizzled()))
    if isinstance(first, ComposedLayout) and draw(st.booleans()):
        return first, draw(
            st.sampled_from([first, first.inner, ComposedLayout(first.outer, first.inner)])
        )
    return first, draw(st.one_of(st.just(Layout(first.shape)), some.offset_layouts()))


@some.examples(250)
@given(similar_layouts())
def test_a_common_run_counts_up_in_both(pair):
    run = attempt(tl.max_common_layout, *pair)
    assert size(run) == tl.max_common_vector(*pair)
    indices = values(run)
    for table in map(values, pair):
        assert all(0 <= index < len(table) for index in indices)
        assert [table[i] - table[indices[0]] for i in indices] == list(range(len(indices)))


@given(some.compact())
def test_a_compact_layout_shares_all_of_itself(layout):
    assert tl.max_common_vector(layout, layout) == size(layout)


def test_a_swizzle_on_one_side_caps_the_run():
    plain = Layout((8, 64), (64, 1))
    tile = tl.compose(Swizzle(3, 3, 3), plain)
    assert tl.max_common_vector(tile, plain) == tl.max_common_vector(plain, tile) == 8
    assert tl.max_common_vector(tile, tile) == 512
