import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensor_layouts import LayoutError, Swizzle
from tensor_layouts.analysis.solver import conflict_free_columns
from tensor_layouts.core.bitmatrix import apply, rank


def ways(columns, lanes, element_bytes):
    """The most distinct words in one bank, by visiting every lane."""
    addresses = [apply(columns, apply(lanes, lane)) for lane in range(1 << len(lanes))]
    words = {address * element_bytes // 4 for address in addresses}
    return np.bincount([word % 32 for word in words]).max()


@st.composite
def problems(draw, accesses):
    element_bytes = draw(st.sampled_from([1, 2, 4, 8, 16]))
    vector_bits = draw(st.integers(0, (16 // element_bytes).bit_length() - 1))
    bits = draw(st.integers(max(vector_bits, 1), 13))
    order = draw(st.permutations([1 << bit for bit in range(bits)]))
    vector, others = order[:vector_bits], order[vector_bits:]
    lane_bits = (128 // max(4, element_bytes << vector_bits)).bit_length() - 1
    mixes = st.integers(0, (1 << len(others)) - 1).map(lambda mix: apply(others, mix))
    lanes = st.lists(mixes, min_size=lane_bits, max_size=lane_bits)
    lanes |= st.permutations(others).map(lambda directions: directions[:lane_bits])
    return bits, vector, [draw(lanes) for _ in range(draw(accesses))], element_bytes


@given(problems(st.integers(1, 5)))
def test_answers_are_conflict_free_and_two_accesses_always_have_one(problem):
    bits, vector, lane_sets, element_bytes = problem
    columns = conflict_free_columns(*problem)
    if columns is None:
        assert len(lane_sets) > 2
        return
    assert rank(columns) == len(columns) == bits and max(columns) < 1 << bits
    assert [apply(columns, d) for d in vector] == [1 << bit for bit in range(len(vector))]
    others = [column for bit, column in enumerate(columns) if 1 << bit not in vector]
    assert all(column % (1 << len(vector)) == 0 for column in others)
    assert all(ways(columns, lanes, element_bytes) == 1 for lanes in lane_sets)


def test_the_half_tile_gets_the_hardware_swizzle():
    columns = conflict_free_columns(9, [1, 2, 4], [[8, 16, 32], [64, 128, 256]], 2)
    assert columns == [Swizzle(3, 3, 3)(1 << bit) for bit in range(9)]


def test_a_narrow_access_may_use_the_banks_inside_the_vector():
    wide, narrow = [4, 8, 16], [1, 2, 32, 128, 512]
    columns = conflict_free_columns(10, [1, 2], [wide, narrow], 4)
    assert ways(columns, wide, 4) == ways(columns, narrow, 4) == 1
    assert conflict_free_columns(10, [1, 2], [wide, [32, 64, 128, 256, 512]], 4) is None


@pytest.mark.parametrize(
    "problem", [(4, [1, 1], [], 1), (4, [16], [], 1), (4, [], [[-1]], 1), (4, [1, 2], [], 8)]
)
def test_malformed_problems_are_refused(problem):
    with pytest.raises(LayoutError):
        conflict_free_columns(*problem)
