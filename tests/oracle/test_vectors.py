"""The recorded answers of CuTe: the library matches them, and they cover what they should."""

import json
from pathlib import Path

import pytest

from oracle.diff import judge_all
from oracle.generators import generate
from oracle.implementations import from_module
from oracle.model import Basis, Composed, Plain, Refusal, Swizzle, leaves, show
from oracle.operations import OPERATIONS
from oracle.report import describe
from oracle.vectors import RECORDED, read_vectors, write_vectors
from oracle.verdicts import apply_law

VECTORS = read_vectors(RECORDED)
PAIRS = list(zip(VECTORS.cases, VECTORS.answers, strict=True))


def form(value):
    match value:
        case Composed(_, _, Swizzle()):
            return "inverse form"
        case Composed(Composed()) | Composed(_, _, Composed()):
            return "nested"
        case Composed(outer, offset):
            return f"{type(outer).__name__} outside" + (", offset" if offset else "")
        case Plain(_, stride) if any(isinstance(leaf, Basis) for leaf in leaves(stride)):
            return "coordinates"
    return type(value).__name__


def family(op):
    """Operations that differ only in how they group their modes."""
    aliases = {"tile_to_shape": "product", "recast": "upcast"}
    return aliases.get(op) or (op.split("_")[1] if op.endswith(("divide", "product")) else op)


@pytest.mark.parametrize("op", OPERATIONS)
def test_the_library_passes_every_vector(op):
    cases, cute = zip(*((case, answer) for case, answer in PAIRS if case.op == op), strict=True)
    findings = judge_all(cases, cute=cute, tested=from_module("tensor_layouts")(cases))
    assert [describe(finding) for finding in findings if finding.verdict.is_failure] == []


def test_writing_the_vectors_again_gives_the_same_file(tmp_path):
    """So their `lawful` and `why` are what the laws say today."""
    write_vectors(tmp_path / "again.jsonl", VECTORS)
    assert (tmp_path / "again.jsonl").read_text().splitlines() == RECORDED.read_text().splitlines()


def test_the_vectors_begin_with_the_cases_of_seed_1():
    assert VECTORS.cases[:2500] == generate(2500, seed=1)
    assert generate(20, seed=2) != VECTORS.cases[:20]
    assert len(set(VECTORS.cases)) == len(VECTORS.cases)


@pytest.mark.parametrize(
    "op", ["complement", "coalesce", "compose", "right_inverse", "left_inverse"]
)
def test_every_composed_form_is_covered(op):
    assert {form(case.args[0]) for case in VECTORS.cases if case.op == op} >= {
        "Plain",
        "Plain outside",
        "Plain outside, offset",
        "Swizzle outside",
        "Swizzle outside, offset",
        "nested",
        "inverse form",
    }


@pytest.mark.parametrize(
    ("op", "operands", "result"),
    [
        ("slice_and_offset", ("tuple", "Swizzle outside"), "Plain"),
        ("slice_and_offset", ("tuple", "Swizzle outside"), "Swizzle outside, offset"),
        ("compose", ("Plain", "Swizzle"), "Swizzle outside"),
        ("logical_product", ("Plain", "Swizzle outside"), "Swizzle outside"),
        ("right_inverse", ("Swizzle outside, offset",), "inverse form"),
        ("compose", ("Plain", "coordinates"), "Plain"),
        ("zipped_divide", ("coordinates", "tuple"), "coordinates"),
    ],
)
def test_lawful_answers_of_each_special_kind_are_covered(op, operands, result):
    assert any(
        form(leaves(answer)[0]) == result and apply_law(case, answer).lawful
        for case, answer in PAIRS
        if (case.op, *map(form, case.args)) == (op, *operands) and not isinstance(answer, Refusal)
    )


def test_the_docs_show_every_kind_of_unlawful_answer():
    page = (Path(__file__).parents[2] / "docs/oracle.md").read_text()
    rows = [json.loads(line) for line in RECORDED.read_text().splitlines()[1:]]
    kinds, documented, examples = set(), set(), 0
    for (case, answer), row in zip(PAIRS, rows, strict=True):
        if row.get("lawful") is False:
            kinds.add((family(case.op), row["why"]))
            if f"| `{case}` | `{show(answer)}` | {row['why']}" in page:
                documented.add((family(case.op), row["why"]))
                examples += 1
    assert documented == kinds
    table = page.partition("## Where CuTe is unlawful")[2].partition("\n## ")[0]
    assert examples == table.count("\n| ") - 1
