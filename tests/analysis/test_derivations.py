import itertools

import pytest
import sympy

import tensor_layouts as tl
from tensor_layouts import ComposedLayout, Layout, LayoutError, Swizzle, Tensor, XorStride
from tensor_layouts.analysis import explain

TILE = Layout((8, 4), (4, 1))
SWIZZLED = ComposedLayout(Swizzle(2, 0, 2), TILE)
SUBJECTS = [
    TILE,
    SWIZZLED,
    Swizzle(1, 0, 1),
    Layout((0, 2)),
    Layout((4, 4), (XorStride(5), XorStride(1))),
    Layout((4, 4), (tl.E(0), tl.E(1))),
    Layout((8 * sympy.Symbol("M"), 4)),
    Layout((1 << 20, 1 << 20)),
    tl.right_inverse(ComposedLayout(Swizzle(2, 0, 2), TILE, offset=4)),
]
TILERS = [2, None, Layout(2, 2), (2, 2), (None, Layout(2)), SWIZZLED, Swizzle(1, 0, 1)]
BINARY = [
    *(tl.compose, tl.complement, tl.logical_product, tl.blocked_product, tl.raked_product),
    *(tl.logical_divide, tl.zipped_divide, tl.tiled_divide, tl.flat_divide),
]


@pytest.mark.parametrize("function", [*BINARY, tl.left_inverse, tl.right_inverse])
def test_whatever_the_algebra_answers_is_explained(function, capsys):
    explained = 0
    for operands in itertools.product(SUBJECTS, *[TILERS] * (function in BINARY)):
        try:
            result = function(*operands)
        except (ValueError, TypeError, NotImplementedError):
            continue
        text = explain(function, *operands)
        assert capsys.readouterr().out == text + "\n"
        assert text.startswith(function.__name__) and text.endswith(f"result = {result}")
        explained += 1
    assert explained >= 5


def test_the_steps_show_the_intermediate_layouts():
    assert "i=2: B(2)=4, A(4)=16" in explain(tl.compose, Tensor(TILE), Layout(4, 2))
    assert "complement(A, 12) = 3 : 4" in explain(tl.logical_product, Layout(4), 3)
    assert "complement(T, 8) = 4 : 2" in explain(tl.zipped_divide, SWIZZLED, (2, 2))


def test_other_functions_give_a_notice_and_refusals_raise():
    assert "does not support size" in explain(tl.size, TILE)
    with pytest.raises(LayoutError, match=r"^compose"):
        explain(tl.compose, Layout((4, 6, 8), (2, 3, 5)), Layout(6, 3))
