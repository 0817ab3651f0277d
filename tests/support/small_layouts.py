"""Layouts of integer offsets that are small enough to check by visiting every index."""

from hypothesis import strategies as st

from tensor_layouts import ComposedLayout, Layout, Swizzle, XorStride, size

swizzles = st.builds(
    lambda bits, base, gap, sign: Swizzle(bits, base, sign * (bits + gap)),
    *(st.integers(0, 2), st.integers(0, 3), st.integers(0, 2), st.sampled_from([1, 1, -1])),
)


def _of_modes(extents, strides):
    modes = st.lists(st.builds(Layout, extents, strides), min_size=1, max_size=4)
    return modes.map(lambda parts: Layout(*parts))


@st.composite
def _dense(draw):
    extents = draw(st.lists(st.sampled_from([1, 2, 2, 3, 4, 8]), min_size=1, max_size=3))
    compact = Layout(tuple(extents))
    return Layout(*(compact[k] for k in draw(st.permutations(range(len(extents))))))


_powers = st.sampled_from([1, 2, 4])
plain = st.one_of(
    _of_modes(st.integers(1, 5), st.integers(-6, 24)),
    _of_modes(_powers, st.sampled_from([0, 1, 2, 4, 8, 16])),
    _dense(),
)
_simple = plain | _of_modes(_powers, st.integers(0, 15).map(XorStride))
_offsets = st.sampled_from([0, 0, 0, 1, 4, 16, -3])
_swizzled = st.builds(ComposedLayout, swizzles, _simple, offset=_offsets)
layouts = st.one_of(
    _simple,
    _swizzled,
    st.builds(ComposedLayout, swizzles | plain, _swizzled | _simple, offset=_offsets),
    st.builds(ComposedLayout, plain, swizzles, offset=_offsets),
)


def values(layout):
    return [layout(index) for index in range(size(layout))]
