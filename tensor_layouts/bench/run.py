"""Checking and timing cases, and summing the results up by group."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from tensor_layouts.bench.peers import PEERS
from tensor_layouts.bench.rig import Rig
from tensor_layouts.bench.suite import Case
from tensor_layouts.cuda import copy

__all__ = ["OURS", "measure", "report", "rig_for"]

FORMAT_VERSION = 1
OURS = "tensor_layouts"


def rig_for(cases: Iterable[Case]) -> Rig:
    return Rig(max(case.elements * max(case.src.itemsize, case.dst.itemsize) for case in cases))


def _rounded(share: float) -> float:
    """To significant digits, since a share of zero has no geometric mean."""
    return float(f"{share:.4g}")


def measure(rig: Rig, case: Case, peers: Sequence[str]) -> dict[str, Any]:
    """One case's record. A wrong result gets no time."""
    src, dst = rig.views(case)
    moved = case.elements * (case.src.itemsize + case.dst.itemsize)
    wrong = rig.mismatches(case, lambda: copy(src, dst))
    memcpy = rig.memcpy_seconds(moved)
    shares = {} if wrong else {OURS: memcpy / rig.seconds(lambda: copy(src, dst))}
    failures = {}
    for peer in peers:
        try:
            shares[peer] = memcpy / PEERS[peer][1](rig, case)
        except Exception as error:  # a peer may lack a type or a rank, and says so in its own way
            failures[peer] = f"{type(error).__name__}: {error}"[:200]
    return {
        **case.record(),
        "wrong_elements": wrong,
        "memcpy_gb_per_s": round(moved / memcpy / 1e9, 1),
        "shares": {name: _rounded(share) for name, share in shares.items()},
        "peer_failures": failures,
    }


def report(device: str, records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    shares: dict[str, dict[str, list[float]]] = {}
    for record in records:
        for name, share in record["shares"].items():
            shares.setdefault(record["group"], {}).setdefault(name, []).append(share)
    groups = {
        group: {
            name: {
                "geometric_mean": _rounded(statistics.geometric_mean(values)),
                "worst": min(values),
                "cases": len(values),
            }
            for name, values in by_name.items()
        }
        for group, by_name in shares.items()
    }
    return {"version": FORMAT_VERSION, "device": device, "groups": groups, "cases": list(records)}
