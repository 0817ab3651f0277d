"""How a matrix instruction's threads cover its operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensor_layouts.algebra.queries import size
from tensor_layouts.analysis.image import distinct_offsets, is_surjective
from tensor_layouts.analysis.threads import thread_and_value_counts
from tensor_layouts.atoms import MMAAtom
from tensor_layouts.core.layout import Layout
from tensor_layouts.core.limits import check_enumerable
from tensor_layouts.errors import describe, operation

__all__ = ["atom_summary", "operand_analysis"]


@operation
def atom_summary(atom: MMAAtom) -> dict[str, Any]:
    """Print and return an atom's shape, threads and values.

    The keys are ``name``, ``shape_mnk``, ``threads``, ``values_a``, ``values_b``, ``values_c``,
    ``c_coverage_ok`` (each element of C is held just once), ``a_broadcast`` and ``b_broadcast``
    (a mode of extent above 1 has stride 0), and ``text``, which is what is printed.
    """
    (a, _), (b, _), (c, elements) = _operands(atom).values()
    threads, values_c = thread_and_value_counts(c)
    values_a, values_b = thread_and_value_counts(a)[1], thread_and_value_counts(b)[1]
    covered = size(c) == elements and is_surjective(c, elements)
    broadcast = {"A": _broadcasts(a), "B": _broadcasts(b)}
    lines = [
        atom.name,
        f"  Shape (M, N, K): {' x '.join(map(str, atom.shape_mnk))}",
        f"  Threads:          {threads}",
        f"  Values per thread: A={values_a}, B={values_b}, C={values_c}",
        f"  C covers M*N:     {covered}",
        *(f"  {name} has broadcast (stride-0) modes" for name in broadcast if broadcast[name]),
    ]
    text = "\n".join(lines)
    print(text)
    return {
        "name": atom.name,
        "shape_mnk": atom.shape_mnk,
        "threads": threads,
        "values_a": values_a,
        "values_b": values_b,
        "values_c": values_c,
        "c_coverage_ok": covered,
        "a_broadcast": broadcast["A"],
        "b_broadcast": broadcast["B"],
        "text": text,
    }


@operation
def operand_analysis(atom: MMAAtom) -> dict[str, dict[str, Any]]:
    """For each of ``a``, ``b`` and ``c``, which elements the threads hold.

    Each has the keys ``domain_size``, ``unique_offsets``, ``total_accesses``, ``duplicates``,
    ``coverage_ok``, ``missing``, ``extra`` (offsets outside the operand) and
    ``thread_utilization`` (unique offsets over accesses).
    """
    return {name: _coverage(*operand) for name, operand in _operands(atom).items()}


def _operands(atom: MMAAtom) -> dict[str, tuple[Layout, int]]:
    if not isinstance(atom, MMAAtom):
        raise TypeError(f"expected an MMAAtom, not {type(atom).__name__} {describe(atom)}")
    m, n, k = atom.shape_mnk
    return {"a": (atom.a_layout, m * k), "b": (atom.b_layout, n * k), "c": (atom.c_layout, m * n)}


def _broadcasts(layout: Layout) -> bool:
    return any(extent > 1 and stride == 0 for extent, stride in layout._modes)


def _coverage(layout: Layout, elements: int) -> dict[str, Any]:
    check_enumerable(elements)
    held, accesses = distinct_offsets(layout.filter()), size(layout)
    missing = np.setdiff1d(np.arange(elements), held, assume_unique=True).tolist()
    extra = held[(held < 0) | (held >= elements)].tolist()
    return {
        "domain_size": elements,
        "unique_offsets": len(held),
        "total_accesses": accesses,
        "duplicates": accesses - len(held),
        "coverage_ok": not missing and not extra,
        "missing": missing,
        "extra": extra,
        "thread_utilization": len(held) / max(accesses, 1),
    }
