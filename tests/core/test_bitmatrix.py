import galois
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tensor_layouts.core import bitmatrix

ROWS = 6
VECTORS = st.integers(0, 2**ROWS - 1)
MATRICES = st.lists(VECTORS, min_size=1, max_size=9)

galois.GF2.compile("python-calculate")  # compiling would take longer than the tests


def as_galois(columns, rows=ROWS):
    return galois.GF2([[column >> row & 1 for column in columns] for row in range(rows)])


def span(vectors):
    return {bitmatrix.apply(vectors, choice) for choice in range(1 << len(vectors))}


@given(MATRICES)
def test_rank_and_null_space_agree_with_galois(columns):
    matrix, basis = as_galois(columns), bitmatrix.null_space(columns)
    assert bitmatrix.rank(columns) == np.linalg.matrix_rank(matrix)
    assert len(basis) == len(matrix.null_space())
    if basis:
        assert np.array_equal(as_galois(basis, len(columns)).T.row_space(), matrix.null_space())


@given(st.lists(VECTORS, min_size=ROWS, max_size=ROWS))
def test_inverse_agrees_with_galois(columns):
    if np.linalg.matrix_rank(as_galois(columns)) < ROWS:
        assert bitmatrix.inverse(columns) is None
    units = [1 << bit for bit in range(ROWS)]
    basis = bitmatrix.extend((), columns + units)
    assert np.array_equal(as_galois(bitmatrix.inverse(basis)), np.linalg.inv(as_galois(basis)))


@given(st.lists(VECTORS, max_size=5), st.lists(VECTORS, max_size=5), VECTORS)
def test_subspaces_agree_with_their_members(first, second, origin):
    assert span(bitmatrix.intersect(first, second)) == span(first) & span(second)
    subspace, coset = bitmatrix.Span(first), [origin ^ vector for vector in span(first)]
    assert subspace.extremes(origin) == (min(coset), max(coset))
    assert (origin in subspace) == (origin in span(first))
    if origin in subspace:
        assert bitmatrix.apply(first, subspace.solve(origin)) == origin
