"""NumPy's evaluation and the C++ text, held to the exact reference bit for bit."""

import numpy as np
import pytest
from support.numerics import programs
from support.numerics.cases import GROUPS


def evaluate(case):
    rows = case.scalars.view(case.function.work.numpy)
    return np.stack([case.function.evaluate(case.elements, tuple(row)) for row in rows])


@pytest.mark.parametrize("group", GROUPS)
def test_numpy_and_cxx_give_the_exact_bits(group, tmp_path):
    cases = GROUPS[group]()
    run = programs.build_for_host(cases, tmp_path)
    faults = []
    for which, case in enumerate(cases):
        results = evaluate(case)
        assert results.dtype == case.expected.dtype
        faults += case.faults(results, what=" in NumPy")
        faults += programs.faults(run, which, case)
    assert not faults, "\n".join(faults)
