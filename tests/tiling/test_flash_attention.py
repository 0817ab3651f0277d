import runpy
from pathlib import Path

import pytest

from tensor_layouts import Layout, flatten
from tensor_layouts.tiling import classify_conversion

SCRIPT = Path(__file__).parents[2] / "examples" / "flash_attention_relayout.py"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(SCRIPT))


def test_the_relayout_joins_pairs_of_accumulator_blocks_along_the_keys(example):
    held, wanted = example["held_and_wanted"](example["AMPERE_F16"], (4, 1))
    derived = example["relayout"](held, wanted)
    # Accumulators are (4 values, 2 blocks down, 8 across), and operands ((4, 2), 2 down, 4 across).
    assert flatten(derived) == Layout((2, 2, 2, 2, 4), (1, 2, 8, 4, 16))
    for thread, value in ((t, v) for t in range(128) for v in range(len(derived))):
        assert held(thread, derived(value)) == wanted(thread, value)


def test_what_each_design_costs(example, capsys):
    pairs = [example["held_and_wanted"](*design) for design in example["DESIGNS"].values()]
    kinds = [classify_conversion(*pair).kind for pair in pairs]
    assert kinds == ["registers", "shared", "nothing", "shuffle"]
    example["main"]()
    assert capsys.readouterr().out.count("no data moves") == 2
