import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import strategies as some
from support.laws import at, canonical, combined, core_of, is_affine_table, modes_of, values

import tensor_layouts as tl
from tensor_layouts import ComposedLayout, Layout, LayoutError, Swizzle, Tile, size
from tensor_layouts.core.tuples import leaves

EVERY_FORM = st.one_of(some.layouts(), some.inverse_forms())


@given(EVERY_FORM, st.data())
def test_an_index_and_each_of_its_coordinates_have_the_defined_value(layout, data):
    expected = values(layout)
    assert [canonical(layout(index)) for index in range(len(layout))] == expected
    assert [canonical(layout(coordinate)) for coordinate in layout] == expected
    assert [canonical(value) for _, value in tl.iter_layout(layout)] == expected
    coordinate = data.draw(some.coordinates(layout.shape))
    index = tl.crd2idx(coordinate, layout.shape)
    assert canonical(layout(coordinate)) == expected[index]
    assert tl.idx2crd(index, layout.shape) == tl.idx2crd(coordinate, layout.shape)


@given(st.one_of(some.plain(), some.swizzled(), some.coordinate_layouts()), st.integers(-300, 300))
def test_the_last_mode_runs_on_and_negative_indices_divide_toward_zero(layout, index):
    assert canonical(layout(index)) == at(layout, index)
    assert canonical(layout(np.int16(index))) == at(layout, index)


@given(st.one_of(some.offset_layouts(), some.inverse_forms()), st.sampled_from(["u1", "i2", "u8"]))
def test_index_arrays_agree_with_single_indices(layout, dtype):
    indices = np.arange(len(layout), dtype=dtype)
    assert layout(indices).tolist() == values(layout)
    assert layout(tl.idx2crd(indices, layout.shape)).tolist() == values(layout)


def test_index_arrays_broadcast_and_never_overflow():
    rows, columns = np.arange(2)[:, None], np.arange(3)
    assert Layout((2, 3), (10, 1))(rows, columns).tolist() == [[0, 1, 2], [10, 11, 12]]
    assert Layout(4, 2**40)(np.array([3], np.int8)).tolist() == [3 * 2**40]
    assert ComposedLayout(lambda v: v * v, Layout(3), offset=1)(columns).tolist() == [1, 4, 9]
    assert [part.tolist() for part in tl.make_identity_layout((2, 2))(columns)] == [
        [0, 1, 0],
        [0, 0, 1],
    ]
    with pytest.raises(LayoutError, match="int64"):
        Layout(4, 2**62)(columns)


def _parts(coordinate, layout):
    if isinstance(coordinate, tuple):
        return [p for c, m in zip(coordinate, modes_of(layout), strict=True) for p in _parts(c, m)]
    return [values(layout) if coordinate is None else [at(layout, coordinate)]]


@some.examples(200)
@given(some.layouts(), st.data())
def test_a_slice_and_its_offset_give_the_values_that_are_left(layout, data):
    coordinate = data.draw(some.coordinates(layout.shape, blanks=True))
    expected = combined(layout, _parts(coordinate, core_of(layout)))
    sliced, offset = tl.slice_and_offset(coordinate, layout)
    assert [canonical(offset) + value for value in values(sliced)] == expected
    if isinstance(layout, ComposedLayout) and tl.has_none(coordinate):
        assert values(layout(coordinate)) == expected


@some.examples(200)
@given(some.swizzles(), some.plain(), st.integers(-8, 200))
def test_a_swizzled_slice_decays_exactly_when_it_is_affine(swizzle, rest, start):
    layout = ComposedLayout(swizzle, Layout(rest, Layout(2, start)))
    expected = values(layout)[size(rest) :]
    sliced, offset = tl.slice_and_offset((None, 1), layout)
    assert [offset + value for value in values(sliced)] == expected
    affine = is_affine_table([value - expected[0] for value in expected], leaves(rest.shape))
    assert isinstance(sliced, Layout) == affine


def test_a_slice_of_xor_strides_may_start_past_the_end():
    layout = Layout((2, 4), (tl.XorStride(3), tl.XorStride(1)))
    sliced, offset = tl.slice_and_offset((3, None), layout)
    assert [offset + value for value in values(sliced)] == [layout(3, k) for k in range(4)]


@given(EVERY_FORM)
def test_copies_pickles_and_reprs_give_an_equal_layout(layout):
    for clone in (
        pickle.loads(pickle.dumps(layout)),
        copy.deepcopy(layout),
        eval(repr(layout), vars(tl)),
    ):
        assert clone == layout
        assert hash(clone) == hash(layout)
        assert values(clone) == values(layout)


def test_tiles_and_errors_survive_pickling():
    tile = Tile(Layout(2), Layout(3))
    for clone in pickle.loads(pickle.dumps(tile)), copy.deepcopy(tile):
        assert (type(clone), clone) == (Tile, tile)
    with pytest.raises(LayoutError) as caught:
        tl.logical_divide(Layout(4), 0)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("value", "name"),
    [(Layout(4), "shape"), (Swizzle(1, 1, 1), "bits"), (ComposedLayout(abs, Layout(4)), "offset")],
)
def test_hashed_values_cannot_change(value, name):
    with pytest.raises(AttributeError):
        setattr(value, name, 2)


def test_constructors():
    assert (Layout().shape, size(Layout()), Layout()(0)) == ((), 1, 0)
    assert Layout([2, [1, 3]]) == Layout((2, (1, 3)), (1, (0, 2)))
    assert Layout(Layout(2), Layout((3, 4), (2, 6))) == Layout((2, (3, 4)), (1, (2, 6)))
    assert Layout(Layout(2)) == Layout((2,), (1,)) != Layout(2, 1)
    assert repr(Layout(np.int8(2), np.uint64(3))) == "Layout(2, 3)"


def test_indexing_gives_modes():
    layout = Layout((2, (3, 4), 5), (1, (2, 6), 24))
    assert (layout[1], layout[-1], layout[1][0]) == (
        Layout((3, 4), (2, 6)),
        Layout(5, 24),
        Layout(3, 2),
    )
    assert layout[::2] == Layout((2, 5), (1, 24))
    swizzle = Swizzle(1, 0, 1)
    assert ComposedLayout(swizzle, layout, offset=3)[2] == ComposedLayout(
        swizzle, layout[2], offset=3
    )
    with pytest.raises(IndexError, match="no mode 3"):
        layout[3]


def test_squeeze_and_filter_do_not_coalesce():
    layout = Layout((2, 1, 3, 4), (1, 9, 0, 2))
    assert layout.squeeze() == Layout((2, 3, 4), (1, 0, 2))
    assert layout.filter() == Layout((2, 1, 4), (1, 9, 2))
    assert layout.filter_shapes(layout.shape, layout.stride, 3) == ((2, 1, 4), (1, 9, 2))
    assert layout.filter_strides(layout.shape, layout.stride, 9) == ((2, 3, 4), (1, 0, 2))


@given(some.swizzles(), st.integers(-999, 999))
def test_a_swizzle_is_its_own_inverse_and_is_known_by_its_masks(swizzle, offset):
    assert swizzle(offset) == at(swizzle, offset)
    assert swizzle(swizzle(offset)) == offset
    assert tl.make_swizzle(swizzle.yyy_msk, swizzle.zzz_msk) == (swizzle if swizzle.bits else None)
