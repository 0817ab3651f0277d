import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tensor_layouts import ComposedLayout, Layout, LayoutError
from tensor_layouts.analysis import Access, shared_wavefronts
from tensor_layouts.analysis.banks import count_wavefronts

RECORDINGS = sorted((Path(__file__).parent / "wavefronts").glob("*.jsonl"))


def recorded(path):
    """Each pattern as (instruction, access bytes, the addresses that count, wavefronts)."""
    header, *patterns = map(json.loads, path.read_text().splitlines())
    assert header["version"] == 1
    for pattern in patterns:
        name, number = pattern["instruction"].split("_")[:2]
        width, addresses = int(number), pattern["addresses"]
        if name.endswith("matrix"):
            width, addresses = 16, addresses[: 8 * width] + [-1] * (32 - 8 * width)
        yield name, width, addresses, pattern["wavefronts"]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_the_model_equals_the_hardware_counters(path):
    for name, width, addresses, wavefronts in recorded(path):
        counted, _ = count_wavefronts([addresses], width, load=name == "ld")
        assert counted == wavefronts, (name, width, addresses)


def test_the_recordings_are_varied():
    kinds, merged, partial = Counter(), 0, 0
    for path in RECORDINGS:
        for name, width, addresses, wavefronts in recorded(path):
            kinds[name, width] += 1
            merged += wavefronts < count_wavefronts([addresses], width)[0]
            partial += name in ("ld", "st") and -1 in addresses
    assert len(kinds) == 12 and min(kinds.values()) >= 10 and kinds.total() >= 200
    assert merged >= 50 and partial >= 50


def test_accesses_to_a_tile_equal_the_counters_too():
    checked = 0
    for name, width, addresses, wavefronts in recorded(RECORDINGS[0]):
        threads = sum(address >= 0 for address in addresses)
        if name in ("ld", "st") and -1 not in addresses[:threads]:
            by_thread = Layout((threads, width), (width, 1))
            tile = ComposedLayout(
                lambda i, a=addresses, w=width: a[i // w] + i % w, Layout(threads * width)
            )
            access = Access(
                by_thread, vector=width, instruction={"ld": "load", "st": "store"}[name]
            )
            assert shared_wavefronts(tile, access, element_bytes=1).wavefronts == wavefronts
            checked += 1
    assert checked >= 50


def test_instructions_are_counted_apart_and_summed():
    for kind in [("ld", 8), ("ld", 16), ("st", 2)]:
        patterns = [pattern for pattern in recorded(RECORDINGS[0]) if pattern[:2] == kind]
        counted, _ = count_wavefronts([p[2] for p in patterns], kind[1], load=kind[0] == "ld")
        assert counted == sum(p[3] for p in patterns)


def test_the_ideal_is_one_wavefront_for_each_phase_in_use():
    lanes = np.arange(32)[None]
    assert count_wavefronts(lanes * 128, 16) == (32, 4)
    assert count_wavefronts(np.where(lanes < 9, lanes * 128, -1), 16) == (9, 2)
    assert count_wavefronts(lanes // 2 * 128, 16, load=True) == (16, 2)
    assert count_wavefronts(lanes[:0], 4) == count_wavefronts(lanes - 32, 4) == (0, 0)


def test_malformed_instructions_are_refused():
    lanes = np.arange(32)[None]
    for addresses, width in [(lanes, 4), (lanes[0], 1), (lanes[:, :16], 1), (lanes * 3, 3)]:
        with pytest.raises(LayoutError):
            count_wavefronts(addresses, width)
