import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.index_expressions import NAMES, Unnamed, formulas

from tensor_layouts import Layout, Swizzle
from tensor_layouts.errors import LayoutError
from tensor_layouts.kernels.ir.index import (
    bounds,
    digits,
    divisor,
    dot,
    evaluate,
    less,
    maximum,
    minimum,
    names,
    possible_bits,
    split_constant,
    variable,
    xor,
)
from tensor_layouts.kernels.ir.layouts import apply, coordinates, offset_steps

EXTENTS = st.lists(st.sampled_from([1, 2, 3, 4, 7, 8]), min_size=1, max_size=4)


@pytest.mark.parametrize("large", [False, True])
@settings(max_examples=100)
@given(data=st.data())
def test_simplifying_keeps_values_and_knows_their_bounds_and_divisor(large, data):
    _, points, expressions = data.draw(formulas(large=large))
    for value, expected in expressions:
        assert np.all(evaluate(value, {name: points[name] for name in names(value)}) == expected)
        low, high = bounds(value)
        assert low <= expected.min() <= expected.max() <= high
        assert not np.any(expected % divisor(value) if divisor(value) else expected)
        assert not np.any(expected & ~possible_bits(value))
        varying, constant = split_constant(value)
        assert varying + constant == value == pickle.loads(pickle.dumps(value))
    a, b = expressions[-2:]
    assert less(a.value, b.value) or np.all(a.expected < b.expected)


@given(EXTENTS, st.integers(0, 50))
def test_digits_are_those_of_numpy_and_the_last_runs_on(extents, beyond):
    count = int(np.prod(extents)) + beyond
    found = digits(variable("i", 0, count - 1), extents)
    expected = np.unravel_index(np.arange(count), (*extents[:-1], count), order="F")
    for digit, values in zip(found, expected, strict=True):
        assert np.all(evaluate(digit, {"i": np.arange(count)}) == values)


@given(EXTENTS, st.data())
def test_coordinates_are_the_digits_of_the_layouts_value(extents, data):
    layout = Layout(
        tuple(extents), tuple(data.draw(st.sampled_from([0, 1, 2, 3, 4, 12, 24])) for _ in extents)
    )
    frame = data.draw(st.sampled_from([(4, 6, 100), (12, 200), (3, 4, 2, 100)]))
    found = coordinates(
        Unnamed(),
        Layout((layout.shape,), (layout.stride,)),
        frame,
        [variable("i", 0, len(layout) - 1)],
    )
    indices = np.arange(len(layout))
    for coordinate, values in zip(
        found, np.unravel_index(layout(indices), frame, "F"), strict=True
    ):
        assert np.all(evaluate(coordinate, {"i": indices}) == values)


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(-50, 50)), min_size=1, max_size=4),
    st.sampled_from([1, 2, 4, 6]),
    st.integers(0, 5),
)
def test_offset_steps_are_differences_of_offsets(modes, step, shift):
    index, points = variable("x", 0, 300, step) + shift, np.arange(0, 301, step)
    found = offset_steps(Unnamed(), modes, index, 16)
    layout = Layout(*map(tuple, zip(*modes, (1000, modes[-1][0] * modes[-1][1]), strict=True)))
    for k, difference in enumerate(found):
        expected = [layout(int(x) + k) - layout(int(x)) for x in points + shift]
        assert (evaluate(difference, {"x": points}) == np.array(expected)).all()


@settings(max_examples=300)
@given(
    st.tuples(st.integers(1, 3), st.integers(0, 3), st.sampled_from([3, 4, -3])),
    st.lists(st.tuples(st.integers(1, 5), st.sampled_from([1, 3, 4, 8, 24, 64, -8])), max_size=3),
    st.integers(0, 1023),
)
def test_a_swizzle_of_a_sum_with_a_constant(swizzle, terms, constant):
    swizzle, highs, strides = Swizzle(*swizzle), [n for n, _ in terms], [d for _, d in terms]
    constant -= sum(min(n * d, 0) for n, d in terms)
    digits = [variable(name, 0, high) for name, high in zip(NAMES, highs, strict=False)]
    found = apply(Unnamed(), swizzle, dot(digits, strides) + constant)
    for point in np.ndindex(*(high + 1 for high in highs)):
        values = dict(zip(NAMES, point, strict=False))
        assert evaluate(found, values) == swizzle(dot(point, strides) + constant)


def test_constants_that_make_no_carry_share_one_swizzle():
    row, swizzle = variable("x", 0, 7) * 64, Swizzle(3, 3, 3)
    first = apply(Unnamed(), swizzle, row)
    assert apply(Unnamed(), swizzle, row + 512 + 5) == first + 512 + 5
    assert apply(Unnamed(), swizzle, row + 24) == xor(first, 24)


def test_what_the_ranges_decide_is_folded_away():
    x, y, z = (variable(name, 0, 7) for name in NAMES)
    assert digits(dot((x, y, z), (1, 8, 64)), (8, 8, 8))[0] == x
    assert ((x + 8 * y) // 8, (8 * y + 3) % 4, x - x, x // 8, x % 8) == (y, 3, 0, 0, x)
    assert (x + 1) * (y + 2) == y * x + 2 * x + y + 2
    assert (minimum(x, 7), maximum(x, x + y), variable("one", 3, 5, 4)) == (x, x + y, 4)
    assert less(x, 8) == [] and less(x, 7) == [(x, 7)]


def test_only_layouts_and_swizzles_apply():
    with pytest.raises(LayoutError, match="no C expression"):
        apply(Unnamed(), abs, variable("x", 0, 7))
