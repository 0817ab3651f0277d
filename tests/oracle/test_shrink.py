from oracle.diff import shrink_finding
from oracle.model import Case, Composed, Crash, Plain, Refusal, Swizzle, leaves
from oracle.semantics import core, values
from oracle.shrink import shrink
from oracle.verdicts import Verdict, judge

BIG = Plain(((4, 8), (2, 3, 2)), ((32, 1), (16, 0, 128)))


def test_only_what_the_fault_needs_is_left():
    def broadcasts(cases):
        return [len(set(values(c.args[0]))) < len(values(c.args[0])) for c in cases]

    case = Case("complement", (Composed(Swizzle(3, 3, 3), 16, BIG), (512, 3)))
    assert shrink(case, broadcasts) == Case("complement", (Plain(2, 0),))


def test_a_coordinate_shrinks_with_its_layout():
    def has_extent_3(cases):
        return [3 in leaves(core(case.args[1]).shape) for case in cases]

    case = Case("slice_and_offset", (((None, 5), (1, None, 0)), BIG))
    assert shrink(case, has_extent_3) == Case("slice_and_offset", (None, Plain(3, 0)))


def test_a_finding_keeps_its_kind():
    """This library refuses extents above 2, and crashes on the smaller cases."""

    def library(cases):
        extents = (max(leaves(case.args[0].shape)) for case in cases)
        return [Refusal("large") if extent > 2 else Crash("small") for extent in extents]

    def cute(cases):
        layouts = (case.args[0] for case in cases)
        return [Plain(tuple(leaves(a.shape)), tuple(leaves(a.stride))) for a in layouts]

    case = Case("flatten", (BIG,))
    finding = judge(case, cute=cute([case])[0], tested=library([case])[0])
    small = shrink_finding(finding, cute=cute, tested=library)
    assert (small.verdict, small.case) == (Verdict.REFUSES, Case("flatten", (Plain(3, 0),)))
