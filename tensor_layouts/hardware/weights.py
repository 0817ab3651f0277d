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
    0.9551,
    {
        "instructions.halo_passes": 0.0938,
        "instructions.issue_in_turn": 0.9638,
        "instructions.l1": 0.6273,
        "instructions.last_pass": 0.8810,
        "instructions.passes": 0.0412,
        "instructions.waits": 1.3608,
        "instructions.written_lines": 1.2806,
        "occupancy.idle": 0.0812,
        "occupancy.issue": 1.0000,
        "occupancy.rows_under_way": 0.0014,
        "occupancy.staged": 0.0093,
        "occupancy.starts": 0.5488,
        "occupancy.thin_tiles": 1.0000,
        "occupancy.under_way": 0.0238,
        "reads.direct_in_turn": 0.0022,
        "reads.direct_lookups": 0.0977,
        "reads.direct_narrow": 0.0073,
        "reads.direct_scattered": 0.0068,
        "reads.direct_spread": 0.0242,
        "reads.gaps": 1.2306,
        "reads.halo": 1.2521,
        "reads.long_prefetch": 0.0081,
        "reads.overfetch": 1.0810,
        "reads.pages": 0.0262,
        "reads.repeated": 0.0070,
        "reads.short_runs": 0.0212,
        "reads.short_runs_in_tile": 0.0089,
        "reads.split_line_pairs": 0.0093,
        "reads.split_lines": 0.0140,
        "reads.split_lines_at_once": 0.0310,
        "reads.wasted_prefetch": 0.0685,
        "writes.half_lines": 0.0058,
        "writes.lone_lines": 0.0020,
        "writes.many_split": 4.7418,
        "writes.narrow": 0.0018,
        "writes.pages": 0.0369,
        "writes.pages_in_tile": 0.0222,
        "writes.scattered_split": 0.8727,
        "writes.short_runs": 0.1741,
        "writes.short_runs_in_tile": 0.0083,
        "writes.split_sectors": 0.6470,
    },
)

H200_WEIGHTS = Weights(
    0.9263,
    {
        "instructions.halo_passes": 0.0745,
        "instructions.issue_in_turn": 0.7740,
        "instructions.l1": 0.5502,
        "instructions.last_pass": 0.9994,
        "instructions.passes": 0.0487,
        "instructions.read_lines": 0.2355,
        "instructions.waits": 1.1003,
        "instructions.warps": 12.3792,
        "instructions.written_lines": 0.4772,
        "occupancy.idle": 0.0968,
        "occupancy.issue": 1.0000,
        "occupancy.rows_under_way": 0.0026,
        "occupancy.staged": 0.0126,
        "occupancy.starts": 0.1355,
        "occupancy.thin_tiles": 1.0000,
        "occupancy.under_way": 0.0298,
        "reads.direct_in_turn": 0.0101,
        "reads.direct_lookups": 0.1569,
        "reads.direct_narrow": 0.0089,
        "reads.direct_scattered": 0.0243,
        "reads.direct_spread": 0.0915,
        "reads.gaps": 1.2327,
        "reads.halo": 2.8801,
        "reads.long_prefetch": 0.0415,
        "reads.overfetch": 1.1503,
        "reads.pages": 0.0161,
        "reads.prefetch": 0.0026,
        "reads.repeated": 0.0682,
        "reads.short_runs": 0.0055,
        "reads.short_runs_in_tile": 0.0070,
        "reads.split_line_pairs": 0.0119,
        "reads.split_lines": 0.0223,
        "reads.split_lines_at_once": 0.0296,
        "reads.split_lines_in_tile": 0.0161,
        "reads.split_sectors": 0.0075,
        "reads.wasted_prefetch": 0.0708,
        "writes.half_lines": 0.0347,
        "writes.lone_lines": 0.0049,
        "writes.many_split": 4.8580,
        "writes.pages": 0.0637,
        "writes.pages_in_tile": 0.0407,
        "writes.parts_of_words": 0.0023,
        "writes.scattered_split": 1.0955,
        "writes.short_runs": 0.2832,
        "writes.short_runs_in_tile": 0.0126,
        "writes.split_sectors": 0.7898,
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
        "instructions.waits": 0.1071,
        "instructions.warps": 37.5633,
        "instructions.written_lines": 0.2921,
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
        "occupancy.issue": 1.0000,
        "occupancy.ragged_tiles": 0.0447,
        "occupancy.rows_under_way": 0.0041,
        "occupancy.starts": 0.0307,
        "occupancy.thin_tiles": 1.0000,
        "reads.direct_lookups": 0.0136,
        "reads.direct_narrow": 0.0003,
        "reads.direct_spread": 0.0541,
        "reads.gaps": 0.7000,
        "reads.halo": 18.1605,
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
        "writes.run_time_rows": 0.0300,
        "writes.scattered_split": 2.9793,
        "writes.short_runs": 0.1915,
    },
)
