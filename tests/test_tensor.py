import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import strategies as some
from support.laws import attempt, values

import tensor_layouts as tl
from tensor_layouts import ComposedLayout, Layout, Swizzle, Tensor, TensorStorageError


def snug(layout):
    """A tensor whose storage is just long enough, and holds 1000 plus the layout's value."""
    table = values(layout)
    return Tensor(layout, -min(table), list(range(1000 + min(table), 1001 + max(table))))


@given(st.one_of(some.offset_layouts(), some.inverse_forms()))
def test_storage_is_checked_to_the_element(layout):
    tensor = snug(layout)
    assert tensor.to_list() == [1000 + value for value in values(layout)]
    with pytest.raises(TensorStorageError, match="negative address -1"):
        Tensor(layout, tensor.offset - 1, tensor.data)
    with pytest.raises(TensorStorageError, match="too short"):
        Tensor(layout, tensor.offset, tensor.data[1:])
    with pytest.raises(TensorStorageError, match="too short"):
        tensor.data = tensor.data[1:]
    assert tensor == snug(layout)


@given(some.offset_layouts(), st.data())
def test_a_view_shares_the_elements_of_its_slice(layout, data):
    tensor, key = snug(layout), data.draw(some.coordinates(layout.shape, blanks=True))
    sliced, offset = tl.slice_and_offset(key, layout)
    expected = [1000 + offset + value for value in values(sliced)]
    if tl.has_none(key):
        assert tensor[key].data is tensor.data
        assert tensor[key].to_list() == expected
    else:
        assert [tensor[key]] == expected


@given(
    st.sampled_from(
        [tl.compose, tl.logical_divide, tl.zipped_divide, tl.flat_divide, tl.tiled_divide]
    ),
    some.offset_layouts(),
    st.data(),
)
def test_the_algebra_keeps_data_and_offset(operation, layout, data):
    tensor, tiler = snug(layout), data.draw(some.tilers(layout))
    result = operation(tensor, tiler)
    assert result.data is tensor.data
    assert result.to_list() == [1000 + value for value in values(operation(layout, tiler))]


@given(some.offset_layouts())
def test_so_do_the_operations_on_one_layout(layout):
    tensor = snug(layout)
    for operation in tl.coalesce, tl.flatten, tl.filter, tl.sort:
        if (result := attempt(operation, tensor)) is not None:
            assert result == Tensor(operation(layout), tensor.offset, tensor.data)


def test_a_product_must_fit_the_storage():
    tensor = Tensor(Layout(2), data=list("abcd"))
    assert tl.logical_product(tensor, 2).to_list() == list("abcd")
    with pytest.raises(TensorStorageError, match="too short"):
        tl.logical_product(tensor, 3)


def test_ragged_tiles_fail_only_where_they_leave_the_storage():
    tiles = tl.tiled_divide(Tensor(Layout(5), data=list("abcde")), 2)
    last = tiles[:, 2]
    assert (tiles[:, 1].to_list(), last[0]) == (["c", "d"], "e")
    for access in last.to_list, lambda: last[1], lambda: last.__setitem__(1, "f"):
        with pytest.raises(TensorStorageError, match="too short"):
            access()


def test_the_offset_lies_outside_the_swizzle():
    tensor = Tensor(ComposedLayout(Swizzle(1, 0, 1), Layout(4)), 1)
    assert [tensor(index) for index in range(4)] == tensor.to_list() == [1, 2, 4, 3]
    with pytest.raises(TypeError, match="no stride"):
        _ = tensor.stride
    with pytest.raises(TypeError, match="Tensor"):
        tl.compose(Swizzle(1, 0, 1), tensor)


def test_reading_and_writing():
    storage = np.zeros(6, int)
    matrix = Tensor(Layout((2, 3), (3, 1)), data=storage)
    matrix[1, 0] = 7
    matrix[:, 2][np.int8(0)] = 8
    matrix[1, np.array([1, 2])] = 9
    assert storage.tolist() == [0, 0, 8, 7, 9, 9]
    assert matrix[np.arange(3)].tolist() == [0, 7, 0]
    assert matrix.view(Layout(2, 2)).to_list() == [0, 8]


def test_a_copy_may_overlap_its_source():
    storage = list("abcd")
    backwards = Tensor(Layout(4, -1), 3, storage)
    assert backwards.copy_from(Tensor(Layout(4), data=storage)) is backwards
    assert storage == list("dcba")


@pytest.mark.parametrize(
    ("misuse", "error", "reason"),
    [
        (lambda t: t[0, 0, 0], IndexError, "3 indices for 2 modes"),
        (lambda t: t[0:1, 0], TypeError, "no ranges"),
        (lambda t: t[-1], TensorStorageError, "negative"),
        (lambda t: t[4], TensorStorageError, "too short"),
        (lambda t: t.__setitem__((None, 0), 1), TypeError, "fixed coordinate"),
        (lambda t: t.copy_from(t[:, 0]), ValueError, "sizes differ"),
        (lambda t: t.copy_from(Tensor(t.layout)), TensorStorageError, "needs storage"),
        (lambda t: Tensor(t.layout).view(t.layout), TensorStorageError, "needs storage"),
        (lambda t: Tensor(t.layout, data=np.zeros((4, 4))), TypeError, "1-D"),
    ],
)
def test_misuse_leaves_the_storage_alone(misuse, error, reason):
    tensor = Tensor(Layout((2, 2)), data=[0, 1, 2, 3])
    with pytest.raises(error, match=reason):
        misuse(tensor)
    assert tensor.data == [0, 1, 2, 3]


def test_equality_hash_and_pickling():
    tensor = Tensor(Layout(2), 1, np.arange(3))
    assert pickle.loads(pickle.dumps(tensor)) == copy.deepcopy(tensor) == tensor
    assert tensor != Tensor(Layout(2), 1, [0, 1, 9]) != Tensor(Layout(2), 1)
    assert hash(tensor) == hash(Tensor(Layout(2), 1))
    tile = tl.zipped_divide(tl.make_identity_tensor((4, 4)), (2, 2))[:, 3]
    assert pickle.loads(pickle.dumps(tile)).to_list() == [(2, 2), (3, 2), (2, 3), (3, 3)]
