import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensor_layouts import Layout, LayoutError, Swizzle, compose, size
from tensor_layouts.tiling import Conversion, classify_conversion, owners

WARP = 4


@st.composite
def holdings(draw):
    """16 elements over 2 to 16 threads; some bits of the thread or value only make copies."""
    strides = draw(st.permutations([1, 2, 4, 8, *[0] * draw(st.integers(0, 2))]))
    split = draw(st.integers(1, 3))
    parts = tuple(strides[:split]), tuple(strides[split:])
    layout = Layout(tuple((2,) * len(part) for part in parts), parts)
    return compose(Swizzle(draw(st.integers(0, 1)), 0, 2), layout)


@st.composite
def conversions(draw):
    """Unrelated layouts nearly always need shared memory, so most pairs are made to be near."""
    src = draw(holdings())
    if not isinstance(src, Layout) or draw(st.integers(0, 3)) == 0:
        return src, draw(holdings())
    strides, split = [*src.stride[0], *src.stride[1]], len(src.stride[0])
    free = [*range(draw(st.sampled_from([0, min(split, 2)]))), *range(split, len(strides))]
    for place, stride in zip(free, draw(st.permutations([strides[k] for k in free])), strict=True):
        strides[place] = stride
    return src, Layout(src.shape, (tuple(strides[:split]), tuple(strides[split:])))


def by_thread(tv):
    return [[tv(t, v) for v in range(size(tv.shape[1]))] for t in range(size(tv.shape[0]))]


@settings(max_examples=200)
@given(conversions())
def test_the_kind_is_set_by_the_farthest_value(pair):
    held, wanted = map(by_thread, pair)

    def distance(thread, value):
        return min(
            0
            if (t, v) == (thread, value)
            else 1
            if t == thread
            else 2 + (t // WARP != thread // WARP)
            for t, row in enumerate(held)
            for v, element in enumerate(row)
            if element == wanted[thread][value]
        )

    farthest = max(distance(t, v) for t, row in enumerate(wanted) for v in range(len(row)))
    found = classify_conversion(*pair, warp_size=WARP)
    assert found.kind == ["nothing", "registers", "shuffle", "shared"][farthest]
    assert (distance(*found.witness) if found.witness else 0) == farthest
    if found.registers is not None:
        assert [[row[v] for v in found.registers] for row in held[: len(wanted)]] == wanted
    elif farthest < 2:
        columns = set(zip(*held[: len(wanted)], strict=True))
        assert not columns >= set(zip(*wanted, strict=True))


@given(holdings(), st.integers(0, 3), st.integers(0, 3))
def test_owners_lists_every_holder(tv, i, j):
    rows = enumerate(by_thread(tv))
    expected = [(t, v) for t, row in rows for v, element in enumerate(row) if element == i + 4 * j]
    assert owners(tv, (4, 4), (i, j)) == owners(tv, 16, i + 4 * j) == expected


def test_a_permutation_that_depends_on_the_thread_has_no_register_list():
    rows = Layout((4, 4), (4, 1))
    found = classify_conversion(rows, compose(Swizzle(2, 0, 2), rows))
    assert found == Conversion("registers", (1, 0), None)
    assert "depends on the thread" in str(found)


def test_the_warp_size_decides_between_shuffles_and_shared_memory():
    pair = Layout((64, 2)), Layout((64, 2), (2, 1))
    assert str(classify_conversion(*pair)).startswith("shared memory")
    assert classify_conversion(*pair, warp_size=64).kind == "shuffle"


def test_huge_offsets_do_not_overflow():
    far = 1 << 55
    assert classify_conversion(Layout((2, 2), (far, 1)), Layout((2, 2), (1, far))).kind == "shuffle"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: classify_conversion(Layout((4, 2)), Layout((4, 3))), "holds element 8"),
        (lambda: classify_conversion(Layout((4, 0)), Layout((4, 2))), "no threads or no values"),
        (lambda: classify_conversion(Layout(4), Layout(4), warp_size=0), "positive"),
        (lambda: classify_conversion(Layout((1 << 20, 1 << 20)), Layout(4)), "limit"),
        (lambda: owners(Layout((4, 4)), (2, 4), (0, 0)), "outside a tile of 8"),
        (lambda: owners(Layout((4, 4)), (4, 4), (0, None)), "None"),
        (lambda: owners(Layout((4, 4)), (4, 4), (0, -1)), "from 0 to 3"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(LayoutError, match=message):
        call()
