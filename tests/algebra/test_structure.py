import itertools

from hypothesis import given
from hypothesis import strategies as st
from support import strategies as some
from support.laws import combined, core_of, flat_modes, mode_sizes, modes_of, values

import tensor_layouts as tl
from tensor_layouts import Layout, coalesce, size


@given(some.layouts())
def test_coalesce_keeps_the_values_in_the_fewest_modes(layout):
    result = coalesce(layout)
    assert values(result) == values(layout)
    assert tl.depth(result) <= 1
    modes = flat_modes(core_of(result))
    assert size(layout) == 1 or all(extent > 1 for extent, _ in modes)
    for (n, step), (m, next_step) in itertools.pairwise(modes):
        assert values(Layout(n * m, step)) != values(Layout((n, m), (step, next_step)))


@given(some.layouts(), st.data())
def test_a_profile_keeps_its_modes_apart(layout, data):
    profile = data.draw(some.tilers(layout, lambda _: st.just(1)))
    result = coalesce(layout, profile)
    assert values(result) == values(layout)
    assert not isinstance(profile, tuple) or mode_sizes(result) == mode_sizes(layout)


@given(some.layouts())
def test_filter_drops_the_modes_that_only_repeat(layout):
    moving = [values(Layout(*mode)) for mode in flat_modes(core_of(layout)) if mode[1] != 0]
    assert values(tl.filter(layout)) == combined(layout, moving)


@given(some.layouts(), st.data())
def test_regrouping_keeps_the_values(layout, data):
    start = data.draw(st.integers(0, tl.rank(layout) - 1))
    end = data.draw(st.integers(start + 1, tl.rank(layout)))
    grouped, flat = tl.group(layout, start, end), tl.flatten(layout)
    assert values(grouped) == values(flat) == values(layout)
    assert tl.rank(grouped) == tl.rank(layout) - (end - start) + 1
    assert tl.depth(flat) <= 1
    assert core_of(tl.unflatten(flat, layout)) == core_of(layout)


@given(st.one_of(some.plain(32), some.swizzled(32)), some.plain(8))
def test_adding_replacing_and_picking_modes(layout, new):
    parts = [values(mode) for mode in modes_of(core_of(layout))]
    assert values(tl.append(layout, new)) == combined(layout, [*parts, values(new)])
    assert values(tl.prepend(layout, new)) == combined(layout, [values(new), *parts])
    assert values(tl.replace(layout, -1, new)) == combined(layout, [*parts[:-1], values(new)])
    assert values(tl.mode(layout, 0)) == values(layout[0]) == combined(layout, parts[:1])
    assert modes_of(tl.concat(core_of(layout), new)) == modes_of(core_of(layout)) + modes_of(new)


@given(st.one_of(some.plain(), some.swizzled()))
def test_sort_orders_the_strides(layout):
    result = tl.sort(layout)
    strides = [stride for _, stride in flat_modes(core_of(result))]
    assert strides == sorted(strides)
    assert sorted(values(result)) == sorted(values(layout))


def test_empty_layouts():
    empty = Layout((2, 0), (1, 3))
    assert (size(empty), tl.cosize(empty), list(empty)) == (0, 0, [])
    for result in coalesce(empty), tl.filter(empty), tl.compose(Layout(8), empty):
        assert size(result) == 0
