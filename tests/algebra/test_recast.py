import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import strategies as some
from support.laws import attempt, core_of, flat_modes, values

from tensor_layouts import ComposedLayout, Layout, LayoutError, Swizzle, downcast, recast, upcast

FACTORS = st.sampled_from([2, 4, 1, 3, 8])
FORWARDS = some.offset_layouts().filter(
    lambda layout: not any(type(d) is int and d < 0 for _, d in flat_modes(core_of(layout)))
)


def first_visits(table):
    return list(dict.fromkeys(table))


@some.examples(200)
@given(FORWARDS, FACTORS)
def test_upcast_visits_the_wide_elements_in_order(layout, n):
    if (result := attempt(upcast, layout, n)) is not None:
        assert first_visits(values(result)) == first_visits(v // n for v in values(layout))


@given(FORWARDS, FACTORS)
def test_downcast_visits_every_part_of_every_element(layout, n):
    if (result := attempt(downcast, layout, n)) is not None:
        assert sorted(values(result)) == sorted(v * n + k for v in values(layout) for k in range(n))
        assert values(upcast(result, n)) == values(layout)


@given(some.compact(some.POWER_OF_TWO), some.swizzles(), st.sampled_from([2, 4]))
def test_compact_swizzled_layouts_can_be_recast_and_recast_back(inner, swizzle, n):
    layout = ComposedLayout(swizzle, Layout(Layout(2), inner))
    narrow = recast(layout, 8 * n, 8)
    assert len(narrow) == n * len(layout)
    assert values(recast(narrow, 8, 8 * n)) == values(layout)


def test_recast_by_a_fraction():
    assert recast(Layout((6, 2), (1, 12)), 16, 24) == Layout((4, 2), (1, 8))


def test_a_backward_mode_starts_at_the_last_part_of_an_element():
    assert upcast(Layout((4, 3), (-1, 8)), 2) == Layout((2, 3), (-1, 4))
    assert downcast(Layout((2, 3), (-1, 4)), 2) == Layout((4, 3), (-1, 8))


def test_a_swizzle_inside_an_element_vanishes_but_one_that_leaves_it_is_refused():
    assert values(upcast(ComposedLayout(Swizzle(1, 0, 1), Layout(8)), 2)) == [0, 1, 2, 3]
    with pytest.raises(LayoutError, match="spread"):
        upcast(ComposedLayout(Swizzle(1, 0, -2), Layout(8)), 2)
