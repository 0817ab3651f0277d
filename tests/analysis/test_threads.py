from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.small_layouts import layouts, values

from tensor_layouts import Layout, LayoutError, size
from tensor_layouts.analysis import (
    bank_conflicts,
    coalescing_efficiency,
    per_group_bank_conflicts,
    per_group_coalescing,
    segment_analysis,
    thread_stride_profile,
)


@given(layouts, st.sampled_from([1, 2, 3, 4, 12, 40]), st.integers(1, 4))
def test_groups_match_a_count_of_bytes(layout, width, group_size):
    threads, offsets = size(layout.shape[0]), values(layout)
    options = {"element_bytes": width, "group_size": group_size}
    banks = per_group_bank_conflicts(layout, num_banks=4, **options)
    lines = per_group_coalescing(layout, cache_line_bytes=16, **options)
    ways, shares = [], []
    for group in range(-(-threads // group_size)):
        own = [x for i, x in enumerate(offsets) if i % threads // group_size == group]
        touched = {x * width + byte for x in own for byte in range(width)}
        ways.append(max(Counter(w % 4 for w in {byte // 4 for byte in touched}).values()))
        lowest = min(touched)
        expected = sorted({(byte - lowest) // 16 for byte in touched})
        shares.append(len(touched) / (16 * len(expected)))
        assert lines["groups"][group]["cache_lines"] == expected
    assert [group["max_ways"] for group in banks["groups"]] == ways
    assert (banks["worst_max_ways"], ways[banks["worst_group"]]) == (max(ways), max(ways))
    assert (lines["worst_efficiency"], shares[lines["worst_group"]]) == (min(shares), min(shares))
    assert bank_conflicts(layout, num_banks=4, **options) == banks["groups"][0]
    first = {"element_bytes": width, "warp_size": group_size, "cache_line_bytes": 16}
    assert coalescing_efficiency(layout, **first) == lines["groups"][0]


def test_bank_conflicts_counts_all_values_as_one_access():
    assert bank_conflicts(Layout((4, 2), (32, 1)), element_bytes=2) == {
        "conflict_free": False,
        "max_ways": 2,
        "bank_to_threads": {0: [0, 0, 2, 2], 16: [1, 1, 3, 3]},
    }
    assert bank_conflicts(Layout(32, 1), element_bytes=16)["max_ways"] == 4
    assert bank_conflicts(Layout(1 << 40, 1), element_bytes=4)["conflict_free"]
    last = per_group_bank_conflicts(Layout(5, 32), element_bytes=4, group_size=2)["groups"][-1]
    assert last["bank_to_threads"] == {0: [4]}


def test_segments():
    assert segment_analysis(Layout((2, 2), (3, -9)), element_bytes=4) == {
        "segments": 2,
        "cache_lines": 1,
        "unique_bytes": 16,
        "requested_bytes": 16,
        "transferred_bytes": 64,
        "segment_efficiency": 0.25,
        "first_byte_addr": 36,
        "first_alignment": 4,
    }
    assert segment_analysis(Layout(0), element_bytes=4)["segments"] == 0


def test_thread_strides():
    assert thread_stride_profile(Layout(((2, 2), 2), ((1, 4), 5))) == {
        "thread_count": 4,
        "value_count": 2,
        "per_value_deltas": [[1, 3, 1], [1, 3, 1]],
        "per_value_unique_strides": [[1, 3], [1, 3]],
        "per_value_constant_stride": [None, None],
        "per_value_is_constant": [False, False],
        "global_unique_strides": [1, 3],
        "is_uniform": False,
        "has_broadcast_lane": False,
    }
    broadcast = thread_stride_profile(Layout((4, 2), (0, 1)))
    assert broadcast["has_broadcast_lane"] and broadcast["per_value_constant_stride"] == [0, 0]


@pytest.mark.parametrize("function", [bank_conflicts, per_group_coalescing, segment_analysis])
def test_sizes_must_be_positive_integers(function):
    with pytest.raises(LayoutError, match="element_bytes must be positive"):
        function(Layout(4), element_bytes=0)
    with pytest.raises(TypeError, match="element_bytes must be an integer"):
        function(Layout(4), element_bytes=0.5)
