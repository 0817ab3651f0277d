import math

import pytest
from hypothesis import given
from support.small_layouts import layouts, values

from tensor_layouts import Layout, LayoutError, MMAAtom
from tensor_layouts.analysis import (
    aliasing_profile,
    atom_summary,
    cycles,
    fixed_points,
    footprint,
    gap_profile,
    is_even_permutation,
    offset_table,
    operand_analysis,
    order,
    permutation_parity,
)

WINDOWS = Layout(((2, 2), 2), ((1, 1), 5))  # 0, 1, 1, 2, 5, 6, 6, 7


def test_the_keys_of_each_profile():
    assert aliasing_profile(WINDOWS) == {
        "has_aliasing": True,
        "max_alias_ways": 2,
        "aliased_offset_count": 2,
        "duplicate_elements": 2,
        "reuse_histogram": {1: 4, 2: 2},
        "aliased_offsets": [1, 6],
    }
    assert footprint(WINDOWS) == {
        "min_offset": 0,
        "max_offset": 7,
        "span": 8,
        "unique_offsets": 6,
        "total_elements": 8,
        "reuse_factor": 8 / 6,
        "holes": 2,
    }
    assert gap_profile(WINDOWS) == {
        "runs": [(0, 2), (5, 7)],
        "gap_sizes": [2],
        "max_gap": 2,
        "avg_gap": 2.0,
        "run_count": 2,
        "isolated_offsets": 0,
    }
    assert offset_table(WINDOWS)[1] == [((1, 0), 0), ((0, 1), 0)]
    assert gap_profile(Layout(0))["runs"] == [] and not aliasing_profile(Layout(0))["has_aliasing"]


@given(layouts)
def test_profiles_account_for_every_offset(layout):
    offsets, gaps = values(layout), gap_profile(layout)
    assert [x for low, high in gaps["runs"] for x in range(low, high + 1)] == sorted(set(offsets))
    assert sum(gaps["gap_sizes"]) == footprint(layout)["holes"] and 0 not in gaps["gap_sizes"]
    for offset, coordinates in offset_table(layout).items():
        assert [layout(c) for c in coordinates] == [offset] * offsets.count(offset)
    repeated = sorted({x for x in offsets if offsets.count(x) > 1})
    assert aliasing_profile(layout)["aliased_offsets"] == repeated
    assert fixed_points(layout) == [i for i, x in enumerate(offsets) if i == x]


@given(layouts)
def test_permutations_match_brute_force(layout):
    offsets = values(layout)
    moved = [x - min(offsets) for x in offsets]
    if sorted(moved) != list(range(len(moved))):
        with pytest.raises(LayoutError, match=r"^order.*no permutation"):
            order(layout)
        return
    found = cycles(layout)
    assert sorted(i for cycle in found for i in cycle) == sorted(moved)
    assert all([moved[i] for i in cycle] == cycle[1:] + cycle[:1] for cycle in found)
    assert order(layout) == math.lcm(*map(len, found))
    inversions = sum(a > b for i, a in enumerate(moved) for b in moved[i:])
    assert permutation_parity(layout) == (-1) ** inversions
    assert is_even_permutation(layout) is (inversions % 2 == 0)


def atom(a, b, c):
    return MMAAtom("tiny", "", (2, 2, 2), None, a, b, c)


def test_a_mode_of_extent_one_is_no_broadcast(capsys):
    whole = Layout((4, 1), (1, 0))
    summary = atom_summary(atom(whole, Layout((4, 4), (0, 1)), whole))
    assert capsys.readouterr().out == summary.pop("text") + "\n"
    assert summary == {
        "name": "tiny",
        "shape_mnk": (2, 2, 2),
        "threads": 4,
        "values_a": 1,
        "values_b": 4,
        "values_c": 1,
        "c_coverage_ok": True,
        "a_broadcast": False,
        "b_broadcast": True,
    }
    assert not atom_summary(atom(whole, whole, Layout((4, 2), (1, 0))))["c_coverage_ok"]


def test_operand_coverage():
    found = operand_analysis(atom(Layout((2, 2), (1, 1)), Layout((2, 2), (1, 4)), Layout((4, 1))))
    assert found["a"] == {
        "domain_size": 4,
        "unique_offsets": 3,
        "total_accesses": 4,
        "duplicates": 1,
        "coverage_ok": False,
        "missing": [3],
        "extra": [],
        "thread_utilization": 0.75,
    }
    assert (found["b"]["missing"], found["b"]["extra"]) == ([2, 3], [4, 5])
    assert found["c"]["coverage_ok"]
    with pytest.raises(TypeError, match="MMAAtom"):
        operand_analysis(Layout(4))
