import itertools
import random

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from support.small_layouts import layouts, values

from tensor_layouts import (
    ComposedLayout,
    E,
    Layout,
    LayoutError,
    Swizzle,
    UndecidableError,
    XorStride,
    coalesce,
    cosize,
    right_inverse,
)
from tensor_layouts.analysis import (
    contiguity,
    footprint,
    functionally_equal,
    image,
    is_bijective,
    is_contiguous,
    is_injective,
    is_surjective,
    mode_contiguity,
    slice_contiguity,
)
from tensor_layouts.core.tables import table

HUGE = 1 << 20


def leading_run(offsets):
    return next((i for i, v in enumerate(offsets) if v != offsets[0] + i), len(offsets))


@settings(max_examples=500)
@given(layouts)
def test_questions_about_the_image_match_brute_force(layout):
    offsets = values(layout)
    distinct = sorted(set(offsets))
    dense = distinct[-1] - distinct[0] + 1 == len(distinct)
    assert image(layout) == distinct
    assert is_injective(layout) is (len(distinct) == len(offsets))
    assert is_surjective(layout) is dense
    for count in (len(distinct), max(distinct[-1] + 1, 0)):
        assert is_surjective(layout, count) is (distinct == list(range(count)))
    bijective = dense and len(distinct) == len(offsets) == cosize(layout)
    assert is_bijective(layout) is is_contiguous(layout) is bijective
    assert footprint(layout)["unique_offsets"] == len(distinct)
    assert contiguity(layout) == leading_run(offsets)


def test_interleaved_modes_match_brute_force():
    rng, answers = random.Random(0), []
    for _ in range(1500):
        extents = [rng.randint(2, 7) for _ in range(rng.randint(3, 5))]
        reach = rng.choice([30, 300, 3000])
        layout = Layout(tuple(extents), tuple(rng.randint(-reach, reach) for _ in extents))
        offsets = table(layout).tolist()
        answers.append(is_injective(layout))
        assert answers[-1] == (len(set(offsets)) == len(offsets)), layout
        assert footprint(layout)["unique_offsets"] == len(set(offsets)), layout
    assert 300 < sum(answers) < 1200


def test_many_modes_with_distinct_subset_sums():
    # The Conway-Guy construction: the sums stay distinct though no stride dwarfs the others.
    u = [0, 1, 2, 4, 7, 13, 24, 44, 84, 161, 309, 594, 1164, 2284, 4484]
    strides = [u[-1] - earlier for earlier in u[:-1]]
    assert is_injective(Layout((2,) * 14, tuple(strides)))
    assert not is_injective(Layout((2,) * 14, (*strides[:-1], strides[0] - strides[1])))


def test_layouts_far_past_the_enumeration_limit():
    square, swizzle = Layout((HUGE, HUGE), (HUGE, 1)), Swizzle(3, 3, 17)
    padded = Layout((HUGE + 1, HUGE), (HUGE + 8, 1))
    for dense in (square, ComposedLayout(swizzle, square), Layout(1 << 40, XorStride(1))):
        assert is_injective(dense) and is_surjective(dense) and is_bijective(dense)
    for sparse in (padded, ComposedLayout(swizzle, padded)):
        assert is_injective(sparse) and not is_surjective(sparse) and not is_contiguous(sparse)
    windows = ComposedLayout(swizzle, Layout((HUGE + 1, HUGE), (1, 1)))
    assert not is_injective(windows) and is_surjective(windows, 2 * HUGE)
    assert is_injective(right_inverse(ComposedLayout(swizzle, square, offset=4)))
    assert mode_contiguity(ComposedLayout(swizzle, square)) == [1, HUGE]
    assert slice_contiguity(ComposedLayout(swizzle, square), (1, None)) == 8
    assert contiguity(ComposedLayout(Swizzle(3, 30, 3), Layout(1 << 40))) == 1 << 33
    with pytest.raises(LayoutError, match="limit"):
        image(square)


def test_three_interleaved_modes_past_the_enumeration_limit():
    rng, n, answers = random.Random(1), 260, []
    first, second = np.meshgrid(np.arange(n), np.arange(1 - n, n), sparse=True)
    for _ in range(30):
        a, b, c = rng.sample(range(n**2, 4 * n**2), 3)
        # Two coordinate differences fix the third, if there is one.
        third, remainder = np.divmod(first * a + second * b, c)
        collisions = (remainder == 0) & (abs(third) < n) & ((first != 0) | (second != 0))
        answers.append(is_injective(Layout((n, n, n), (a, b, c))))
        assert answers[-1] == (not collisions.any())
    assert 5 < sum(answers) < 25


@given(layouts, layouts, st.booleans())
def test_functional_equality_matches_brute_force(a, b, related):
    b = coalesce(a) if related else b
    assert functionally_equal(a, b) is (values(a) == values(b))


def test_equal_functions_in_different_forms():
    swizzled = ComposedLayout(Swizzle(20, 0, 20), Layout((HUGE, HUGE)))
    assert functionally_equal(swizzled, Layout((HUGE, HUGE), (XorStride(1), XorStride(HUGE + 1))))
    assert functionally_equal(ComposedLayout(Swizzle(1, 0, 4), Layout(6)), Layout((2, 3)))
    assert not functionally_equal(Layout(4), Layout(8))


def test_surjectivity_is_onto_exactly_the_codomain():
    assert not is_surjective(Layout(4, 2), 4)
    assert not is_surjective(Layout(8, 1), 4)
    with pytest.raises(LayoutError, match="negative"):
        is_surjective(Layout(4), -1)


def test_an_empty_layout():
    empty = Layout((0, 3), (1, 0))
    assert is_injective(empty) and is_bijective(empty) and is_surjective(empty)
    assert not is_surjective(empty, 1)
    assert image(empty) == [] and contiguity(empty) == 0 and footprint(empty)["span"] == 0


def test_coordinate_strides():
    for strides in itertools.product([0, E(0), 2 * E(0), E(1)], repeat=3):
        layout = Layout((2, 2, 3), strides)
        assert is_injective(layout) == (len(set(values(layout))) == 12)
    assert is_bijective(Layout((4, 4), (E(1), E(0))))
    transposed = ComposedLayout(Layout((4, 4), (4, 1)), Layout((4, 4), (E(1), E(0))))
    assert is_bijective(transposed) and contiguity(transposed) == 16
    with pytest.raises(LayoutError, match="coordinates"):
        image(Layout(4, E(0)))


def test_symbols_are_decided_or_refused():
    m, n, k = sympy.symbols("M N K")
    assert is_injective(Layout((m, n), (n, 1))) and is_bijective(Layout((m, n), (n, 1)))
    assert is_surjective(Layout((m, n), (0, 1))) and not is_injective(Layout((m, 2), (1, 0)))
    assert functionally_equal(Layout((m, n)), Layout(m * n))
    # Each of these is true for some values of the symbols and false for others.
    for question, layout in [
        (is_injective, Layout((m, n), (1, k))),
        (is_injective, Layout(m, 0)),
        (is_bijective, Layout(m, 2)),
        (is_surjective, Layout(4, k)),
        (contiguity, Layout((m, n), (1, k))),
    ]:
        with pytest.raises(UndecidableError):
            question(layout)
