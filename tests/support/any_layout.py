"""A strategy for layouts of every kind, whatever their values: what text has to carry."""

import sympy
from hypothesis import strategies as st

from tensor_layouts import ComposedLayout, Layout, ScaledBasis, Swizzle, XorStride, transform_tuple

# Among them are names that mean something to sympy, or to one of the notations.
NAMES = ["M", "N", "E", "S", "I", "o", "pi", "k_1", "n0", "Layout", "floor", "lambda", "\u03b2"]

trees = st.recursive(st.none(), lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=6)
swizzles = st.builds(
    lambda bits, base, gap, sign: Swizzle(bits, base, sign * (bits + gap)),
    st.integers(0, 3),
    st.integers(0, 4),
    st.integers(0, 3),
    st.sampled_from([1, -1]),
)


@st.composite
def expressions(draw, assumptions):
    """An expression that is a positive integer."""
    a, b = (sympy.Symbol(draw(st.sampled_from(NAMES)), **assumptions) for _ in range(2))
    n = draw(st.integers(2, 9))
    forms = [
        *(a, a, n * a, a * b, a + n, (a + b) * a, a**n, 2**a),
        *(sympy.ceiling(a / n), sympy.floor((a + n) / n), b * sympy.ceiling(a / b)),
        *(sympy.Mod(a, n) + 1, sympy.Max(a, n), sympy.Abs(a - b) + 1),
    ]
    return draw(st.sampled_from(forms))


@st.composite
def plain_layouts(draw, kinds=("integer", "xor", "basis", "symbolic", "symbolic basis")):
    kind, tree = draw(st.sampled_from(kinds)), draw(trees)
    extents = st.integers(0, 20)
    strides = st.integers(-99, 99) | st.integers(-(2**70), 2**70)
    if "symbolic" in kind:
        symbolic = expressions(draw(st.sampled_from([{}, {"integer": True, "positive": True}])))
        extents, strides = extents | symbolic, strides | symbolic | symbolic.map(lambda e: -e)
    if "basis" in kind:
        paths = st.sampled_from([(0,), (1, 0), (1, 2), (2, 1, 0)])
        strides = st.builds(lambda value, path: ScaledBasis(value, *path), strides, paths)
    if kind == "xor":
        extents, strides = st.sampled_from([1, 2, 4, 8]), st.integers(0, 255).map(XorStride)
    return Layout(*(transform_tuple(tree, lambda _, s=s: draw(s)) for s in (extents, strides)))


def composed(parts):
    offsets = st.sampled_from([0, 0, 4, -3])
    return st.builds(
        lambda pair, offset: ComposedLayout(*pair, offset=offset),
        st.tuples(swizzles | parts, parts) | st.tuples(parts, swizzles),
        offsets,
    )


offset_layouts = st.recursive(plain_layouts(("integer", "xor", "symbolic")), composed, max_leaves=4)
through_coordinates = st.builds(ComposedLayout, offset_layouts, plain_layouts(("basis",)))
any_layout = plain_layouts() | offset_layouts | through_coordinates
