"""What each cause of lost time costs, as a share of a memcpy's time.

``benchmarks/cost_model.py`` fits them to timings. The H100 and the H200 each have a set for large
copies, and share one for small copies. Other targets borrow the H100's. A term that is left out
costs nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

__all__ = ["H100_WEIGHTS", "H200_WEIGHTS", "SMALL_WEIGHTS", "Weights"]


@dataclass(frozen=True)
class Weights:
    base: float
    """The time of a copy that loses none."""
    by_term: Mapping[str, float] = field(hash=False, repr=False)

    @functools.cached_property
    def apart(self) -> tuple[dict[str, float], dict[str, float]]:
        """Those of all other causes, and those of ``instructions``."""
        own = {term: x for term, x in self.by_term.items() if term.startswith("instructions.")}
        return {term: x for term, x in self.by_term.items() if term not in own}, own


H100_WEIGHTS = Weights(
    0.9443,
    {
        "instructions.halo_passes": 0.0956,
        "instructions.issue_in_turn": 1.1887,
        "instructions.l1": 0.5445,
        "instructions.last_pass": 1.3673,
        "instructions.passes": 0.0577,
        "instructions.waits": 0.8203,
        "instructions.warps": 14.7698,
        "instructions.written_lines": 1.4724,
        "occupancy.idle": 0.0849,
        "occupancy.rows_under_way": 0.0015,
        "occupancy.staged": 0.0109,
        "occupancy.starts": 0.8294,
        "occupancy.thin_tiles": 1.0000,
        "occupancy.under_way": 0.0214,
        "reads.direct_in_turn": 0.0028,
        "reads.direct_lookups": 0.1270,
        "reads.direct_narrow": 0.0070,
        "reads.direct_scattered": 0.0037,
        "reads.direct_spread": 0.0275,
        "reads.gaps": 1.2306,
        "reads.halo": 1.7034,
        "reads.long_prefetch": 0.0131,
        "reads.overfetch": 1.0619,
        "reads.pages": 0.0235,
        "reads.repeated": 0.0016,
        "reads.short_runs": 0.0155,
        "reads.short_runs_in_tile": 0.0098,
        "reads.split_line_pairs": 0.0112,
        "reads.split_lines": 0.0160,
        "reads.split_lines_at_once": 0.0251,
        "reads.wasted_prefetch": 0.0640,
        "writes.half_lines": 0.0124,
        "writes.lone_lines": 0.0028,
        "writes.many_split": 3.9201,
        "writes.narrow": 0.0013,
        "writes.pages": 0.0326,
        "writes.pages_in_tile": 0.0263,
        "writes.scattered_split": 1.0064,
        "writes.short_runs": 0.1501,
        "writes.short_runs_in_tile": 0.0045,
        "writes.split_sectors": 0.6852,
    },
)

H200_WEIGHTS = Weights(
    0.9153,
    {
        "instructions.halo_passes": 0.0720,
        "instructions.issue_in_turn": 0.7840,
        "instructions.l1": 0.5369,
        "instructions.last_pass": 0.9612,
        "instructions.passes": 0.0489,
        "instructions.read_lines": 0.2153,
        "instructions.waits": 1.1824,
        "instructions.warps": 12.4276,
        "instructions.written_lines": 0.5133,
        "occupancy.idle": 0.1000,
        "occupancy.rows_under_way": 0.0025,
        "occupancy.staged": 0.0102,
        "occupancy.starts": 0.1376,
        "occupancy.thin_tiles": 1.0000,
        "occupancy.under_way": 0.0279,
        "reads.direct_in_turn": 0.0084,
        "reads.direct_lookups": 0.1656,
        "reads.direct_narrow": 0.0088,
        "reads.direct_scattered": 0.0242,
        "reads.direct_spread": 0.0881,
        "reads.gaps": 1.2327,
        "reads.halo": 2.8473,
        "reads.long_prefetch": 0.0418,
        "reads.overfetch": 1.1508,
        "reads.pages": 0.0158,
        "reads.prefetch": 0.0025,
        "reads.repeated": 0.0665,
        "reads.short_runs": 0.0051,
        "reads.short_runs_in_tile": 0.0081,
        "reads.split_line_pairs": 0.0119,
        "reads.split_lines": 0.0223,
        "reads.split_lines_at_once": 0.0298,
        "reads.split_lines_in_tile": 0.0160,
        "reads.split_sectors": 0.0082,
        "reads.wasted_prefetch": 0.0713,
        "writes.half_lines": 0.0333,
        "writes.lone_lines": 0.0048,
        "writes.many_split": 5.1217,
        "writes.pages": 0.0633,
        "writes.pages_in_tile": 0.0406,
        "writes.parts_of_words": 0.0020,
        "writes.scattered_split": 1.0792,
        "writes.short_runs": 0.2837,
        "writes.short_runs_in_tile": 0.0131,
        "writes.split_sectors": 0.7877,
    },
)

SMALL_WEIGHTS = Weights(
    0.8659,
    {
        "instructions.halo_passes": 0.2489,
        "instructions.issue_in_turn": 1.4858,
        "instructions.l1": 0.4425,
        "instructions.last_pass": 0.6023,
        "instructions.passes": 0.1693,
        "instructions.waits": 0.1070,
        "instructions.warps": 37.5638,
        "instructions.written_lines": 0.2920,
        "latency.barrier": 0.1952,
        "latency.block": 0.2207,
        "latency.conversions": 0.1228,
        "latency.digits": 0.0139,
        "latency.direct_edges": 0.4562,
        "latency.direct_passes": 0.3185,
        "latency.divisions": 0.3000,
        "latency.edge_passes": 0.0230,
        "latency.edges": 0.1404,
        "latency.few_blocks": 0.4913,
        "latency.gather": 0.0692,
        "latency.half_lines": 0.1335,
        "latency.l1": 0.1684,
        "latency.last_wave": 0.0400,
        "latency.later_waves": 0.0283,
        "latency.later_write_lines": 0.1951,
        "latency.launches": 0.1710,
        "latency.odd_rows": 0.0660,
        "latency.passes": 0.0267,
        "latency.read_lines": 0.3766,
        "latency.split_stores": 0.7615,
        "latency.store_passes": 0.0274,
        "latency.values": 0.1086,
        "occupancy.direct": 0.0607,
        "occupancy.idle": 1.1494,
        "occupancy.ragged_tiles": 0.0447,
        "occupancy.rows_under_way": 0.0041,
        "occupancy.starts": 0.0307,
        "occupancy.thin_tiles": 1.0000,
        "reads.direct_lookups": 0.0136,
        "reads.direct_narrow": 0.0003,
        "reads.direct_spread": 0.0541,
        "reads.gaps": 0.7000,
        "reads.halo": 18.1607,
        "reads.overfetch": 0.3500,
        "reads.pages": 0.0402,
        "reads.prefetch": 0.0062,
        "reads.repeated": 0.0047,
        "reads.short_runs": 0.0334,
        "reads.split_line_pairs": 0.0027,
        "reads.split_lines_at_once": 0.0210,
        "reads.split_lines_in_tile": 0.0099,
        "reads.split_sectors": 0.0194,
        "reads.wasted_prefetch": 0.1200,
        "writes.half_lines": 0.0280,
        "writes.run_time_rows": 0.0100,
        "writes.scattered_split": 2.9793,
        "writes.short_runs": 0.1915,
    },
)
