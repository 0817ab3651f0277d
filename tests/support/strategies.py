"""Hypothesis strategies for small layouts of every stride kind and composed form."""

import functools
import math

from hypothesis import settings
from hypothesis import strategies as st

from tensor_layouts import ComposedLayout, E, Layout, Swizzle, XorStride, rank, size
from tensor_layouts.core.composed import innermost
from tensor_layouts.core.tuples import leaves

ANY_EXTENT = st.sampled_from([2, 4, 3, 1, 2, 4, 8, 5, 6])
POWER_OF_TWO = st.sampled_from([2, 4, 1, 2, 8])
_CUTS = st.integers(0, 255)


def examples(count):
    """``count`` examples, or proportionally more under a profile that asks for more than 100."""
    return settings(max_examples=count * settings.default.max_examples // 100)


def nested(modes, cuts):
    """Flat (extent, stride) modes as a layout, in the nesting that the bits of ``cuts`` pick."""
    parts = [Layout(*mode) for mode in modes]
    if len(parts) == 1:
        return Layout(parts[0]) if cuts % 4 == 3 else parts[0]
    if cuts & 1 and len(parts) > 2:
        at = (cuts >> 1) % (len(parts) - 1)
        parts[at : at + 2] = [Layout(*parts[at : at + 2])]
    if cuts >> 5 == 7:
        parts[0] = Layout(parts[0])
    return Layout(*parts)


def _within(limit):
    def trimmed(extents):
        while math.prod(extents) > limit:
            extents = extents[:-1]
        return extents or [1]

    return trimmed


@functools.cache
def extent_lists(extent=ANY_EXTENT, limit=128):
    return st.lists(extent, min_size=1, max_size=4).map(_within(limit))


@st.composite
def _with_strides(draw, extents, stride):
    return nested([(extent, draw(stride)) for extent in draw(extents)], draw(_CUTS))


@st.composite
def packed(draw, extent=ANY_EXTENT, *, gaps=(1,), pads=(0,), limit=128):
    """An injective layout. A complement can fill its gaps, but not its padding."""
    extents = draw(extent_lists(extent, limit))
    strides, reach = [0] * len(extents), 1
    for k in draw(st.permutations(range(len(extents)))):
        strides[k] = reach * draw(st.sampled_from(gaps)) + draw(st.sampled_from(pads))
        reach = strides[k] * extents[k]
    return nested(list(zip(extents, strides, strict=True)), draw(_CUTS))


@functools.cache
def compact(extent=ANY_EXTENT, limit=128):
    return packed(extent, limit=limit)


@functools.cache
def gapped(extent=ANY_EXTENT, limit=128):
    return packed(extent, gaps=(1, 1, 2, 4), limit=limit)


@functools.cache
def padded(limit=128):
    return packed(gaps=(1, 1, 2), pads=(0, 0, 1, 8), limit=limit)


@functools.cache
def awkward(limit=128):
    """A layout that may broadcast, overlap or run backwards."""
    stride = st.sampled_from([1, 0, 2, 3, 4, 6, 8, 16, 5, 12, 24, -1, -2, -8])
    return _with_strides(extent_lists(limit=limit), stride)


@functools.cache
def plain(limit=128):
    return st.one_of(
        gapped(limit=limit), padded(limit), awkward(limit), compact(POWER_OF_TWO, limit)
    )


@functools.cache
def xor_layouts(limit=128):
    stride = st.sampled_from([1, 2, 4, 8, 16, 3, 5, 9, 6, 18, 0]).map(XorStride)
    return _with_strides(extent_lists(POWER_OF_TWO, limit), stride)


@functools.cache
def coordinate_layouts(limit=128):
    stride = st.builds(
        lambda k, d: k * E(d), st.sampled_from([1, 2, 4, 0, 3, -1]), st.integers(0, 2)
    )
    return _with_strides(extent_lists(limit=limit), stride)


@st.composite
def swizzles(draw):
    bits = draw(st.sampled_from([1, 2, 1, 2, 3, 0]))
    distance = bits + draw(st.integers(0, 2))
    return Swizzle(bits, draw(st.integers(0, 2)), distance * draw(st.sampled_from([1, 1, 1, -1])))


OFFSETS = st.sampled_from([0, 0, 0, 0, 1, 4, 7, 16, 64, -3])


def _composed(outer, inner, offsets=OFFSETS):
    return st.builds(ComposedLayout, outer, inner, offset=offsets)


@functools.cache
def swizzled(limit=128, offsets=OFFSETS):
    return _composed(swizzles(), st.one_of(compact(POWER_OF_TWO, limit), plain(limit)), offsets)


@functools.cache
def inverse_forms(limit=128):
    return _composed(st.one_of(compact(POWER_OF_TWO, limit), plain(limit)), swizzles())


@functools.cache
def composed(limit=128):
    """Every composed form that has modes to act on."""
    inner = st.one_of(swizzled(limit), _composed(plain(), plain(limit)))
    return st.one_of(
        swizzled(limit),
        _composed(swizzles(), xor_layouts(limit)),
        _composed(plain(), plain(limit)),
        _composed(st.one_of(swizzles(), plain()), inner),
        _composed(swizzled(), plain(limit)),
    )


@functools.cache
def offset_layouts(limit=128):
    """Every layout that has modes and whose values are integers."""
    return st.one_of(plain(limit), xor_layouts(limit), swizzled(limit), composed(limit))


@functools.cache
def layouts(limit=128):
    """Every layout that has modes."""
    return st.one_of(offset_layouts(limit), plain(limit), coordinate_layouts(limit))


@st.composite
def selections(draw, shape):
    """An injective layout of indices that respects the modes of ``shape``, so it composes."""
    modes, step = [], 1
    for extent in leaves(shape):
        low = draw(st.sampled_from([k for k in range(1, extent + 1) if extent % k == 0]))
        modes += [(low, step), (extent // low, step * low)]
        step *= extent
    modes = draw(st.permutations([mode for mode in modes if mode[0] > 1]))
    return nested(modes[: draw(st.integers(1, 4))] or [(1, 0)], draw(_CUTS))


@st.composite
def tilers(draw, layout, leaf=None, *, blanks=True):
    """A tiler for the whole layout, or a tuple with one for each of its first modes."""
    leaf = leaf or (lambda mode: selections(mode.shape))
    core = innermost(layout)
    if not isinstance(core.shape, tuple) or draw(st.booleans()):
        return draw(leaf(core))
    return tuple(
        None
        if blanks and draw(st.integers(0, 5)) == 5
        else draw(tilers(core[k], leaf, blanks=blanks))
        for k in range(draw(st.integers(1, rank(core))))
    )


@st.composite
def coordinates(draw, shape, *, blanks=False):
    """A coordinate in ``shape``, with an index in place of some tuples."""
    if isinstance(shape, tuple) and draw(st.integers(0, 4)) < 4:
        return tuple(draw(coordinates(mode, blanks=blanks)) for mode in shape)
    return None if blanks and draw(st.booleans()) else draw(st.integers(0, size(shape) - 1))
