import json
import math

import numpy as np
import pytest
import sympy

from tensor_layouts.bench.suite import builtin_cases, parse_suite, random_cases


def line(**fields):
    return json.dumps({"shape": [2, 3, 5], "axes": [2, 0, 1], "src": "f16", **fields})


def test_a_line_takes_defaults():
    (case,) = parse_suite(line(note="other keys are ignored"))
    assert case.record() == {
        "group": "suite",
        "name": "line1",
        "shape": (2, 3, 5),
        "axes": (2, 0, 1),
        "src": "float16",
        "dst": "float16",
    }


def test_layouts_mean_what_numpys_transpose_does():
    (case,) = parse_suite(line())
    expected = np.arange(30).reshape(2, 3, 5).transpose(2, 0, 1)
    src, dst = case.layouts
    result = np.empty(30, int)
    result[dst(np.arange(30))] = src(np.arange(30))
    assert src.shape == dst.shape == expected.shape
    assert result.tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_marks_line_ends_and_blank_lines(start, end):
    # JSON may hold U+2028 as it is, which `splitlines` takes for the end of a line.
    named = line(name="a b").replace("a b", "a\u2028b")
    text = start + end.join([line(), "", " \t", line(), named, ""])
    assert [case.name for case in parse_suite(text)] == ["line1", "line4", "a\u2028b"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"shape": [2,]', "not JSON at column 1[34]"),
        ("[" * 200_000, "(recursion|Stack overflow)"),
        ("[1, 2]", "a case is an object"),
        ('{"shape": [2], "axes": [0]}', 'with "shape", "axes" and "src"'),
        (line(shape="2x3x5"), '"shape" must be a list of integers'),
        (line(shape=[2.0, 3, 5]), '"shape" must be a list of integers'),
        (line(axes=[2, False, True]), '"axes" must be a list of integers'),
        (line(shape=[2, 0, 5]), "positive extents"),
        (line(shape=[], axes=[]), "1 to 32"),
        (line(shape=[1] * 33, axes=[*range(33)]), "1 to 32"),
        (line(shape=[1 << 20] * 3), "at most"),
        (line(axes=[0, 1, 1]), r"permutation of 0\.\.2"),
        (line(axes=[-1, 0, 1]), "permutation"),
        (line(src="float"), "unknown element type"),
        (line(dts="float16"), 'no key "dts"'),
        (line(dst=None), "not an element type"),
        (line(dst="complex64"), "complex64"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_line_is_named_by_its_number(bad, cause):
    with pytest.raises(ValueError, match=f"^line 3 of mine.jsonl: .*{cause}"):
        parse_suite("\r\n".join([line(), "", bad, line()]), "mine.jsonl")


@pytest.mark.parametrize("text", ["", "\ufeff", "\r\n \n"])
def test_a_suite_with_no_cases(text):
    with pytest.raises(ValueError, match="mine holds no cases"):
        parse_suite(text, "mine")


def test_records_are_lines_of_a_suite():
    cases = [*builtin_cases(), *random_cases(5, 0)]
    assert parse_suite("\n".join(json.dumps(case.record()) for case in cases)) == cases
    assert len({case.name for case in cases}) == 24 + 5


def test_random_cases_fill_their_stated_ranges():
    cases = list(random_cases(300, 1))
    extents = {extent for case in cases for extent in case.shape}
    sizes = [math.prod(case.shape) * case.src.itemsize for case in cases]
    assert {len(case.shape) for case in cases} == {2, 3, 4, 5, 6}
    assert {case.src.itemsize for case in cases} == {1, 2, 4, 8}
    assert min(extents) == 2
    assert 10_000 < max(extents) <= 11_008
    assert sum(extent > 100 and sympy.isprime(extent) for extent in extents) > 50
    assert 160e6 <= min(sizes) < 170e6
    assert 490e6 < max(sizes) <= 500e6
    for case in cases:
        assert sorted(case.axes) == list(range(len(case.shape))) != list(case.axes)
        assert (case.group, case.dst) == ("random", case.src)


def test_a_seed_decides_its_cases():
    cases = list(random_cases(8, 7))
    assert list(random_cases(3, 7)) == cases[:3]
    assert not {case.shape for case in cases} & {case.shape for case in random_cases(8, 8)}
