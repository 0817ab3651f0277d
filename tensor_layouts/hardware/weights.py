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
    0.9529,
    {
        "instructions.halo_passes": 0.0766,
        "instructions.issue_in_turn": 0.9478,
        "instructions.l1": 0.4467,
        "instructions.last_pass": 1.0327,
        "instructions.passes": 0.0576,
        "instructions.read_lines": 0.2844,
        "instructions.waits": 1.2839,
        "instructions.warps": 13.3976,
        "instructions.written_lines": 0.5045,
        "occupancy.direct": 0.0008,
        "occupancy.idle": 0.0702,
        "occupancy.issue": 1.0000,
        "occupancy.rows_under_way": 0.0024,
        "occupancy.staged": 0.0082,
        "occupancy.starts": 0.0724,
        "occupancy.thin_tiles": 1.0000,
        "occupancy.under_way": 0.0251,
        "reads.direct_in_turn": 0.0137,
        "reads.direct_lookups": 0.0502,
        "reads.direct_narrow": 0.0060,
        "reads.direct_scattered": 0.0159,
        "reads.direct_spread": 0.0543,
        "reads.gaps": 1.2316,
        "reads.halo": 2.1881,
        "reads.long_prefetch": 0.0096,
        "reads.overfetch": 1.3326,
        "reads.pages": 0.0114,
        "reads.repeated": 0.0159,
        "reads.short_runs": 0.0093,
        "reads.short_runs_in_tile": 0.0039,
        "reads.split_line_pairs": 0.0106,
        "reads.split_lines": 0.0171,
        "reads.split_lines_at_once": 0.0320,
        "reads.wasted_prefetch": 0.0899,
        "writes.half_lines": 0.0195,
        "writes.lone_lines": 0.0032,
        "writes.many_split": 7.0197,
        "writes.pages": 0.0277,
        "writes.pages_in_tile": 0.0082,
        "writes.parts_of_words": 0.0003,
        "writes.scattered_split": 0.6182,
        "writes.short_runs": 0.2377,
        "writes.short_runs_in_tile": 0.0065,
        "writes.split_sectors": 0.4100,
    },
)

H200_WEIGHTS = Weights(
    0.9309,
    {
        "instructions.halo_passes": 0.0650,
        "instructions.issue_in_turn": 0.8256,
        "instructions.l1": 0.5417,
        "instructions.last_pass": 0.9860,
        "instructions.passes": 0.0525,
        "instructions.read_lines": 0.2886,
        "instructions.waits": 0.9968,
        "instructions.warps": 14.9630,
        "instructions.written_lines": 0.4763,
        "occupancy.direct": 0.0001,
        "occupancy.idle": 0.0805,
        "occupancy.issue": 1.0000,
        "occupancy.rows_under_way": 0.0025,
        "occupancy.staged": 0.0119,
        "occupancy.starts": 0.1164,
        "occupancy.thin_tiles": 1.0000,
        "occupancy.under_way": 0.0309,
        "reads.direct_in_turn": 0.0124,
        "reads.direct_lookups": 0.1715,
        "reads.direct_narrow": 0.0092,
        "reads.direct_scattered": 0.0144,
        "reads.direct_spread": 0.0825,
        "reads.gaps": 1.2327,
        "reads.halo": 1.7056,
        "reads.long_prefetch": 0.0400,
        "reads.overfetch": 1.2688,
        "reads.pages": 0.0110,
        "reads.prefetch": 0.0029,
        "reads.repeated": 0.0503,
        "reads.short_runs": 0.0067,
        "reads.short_runs_in_tile": 0.0046,
        "reads.split_line_pairs": 0.0110,
        "reads.split_lines": 0.0230,
        "reads.split_lines_at_once": 0.0272,
        "reads.split_lines_in_tile": 0.0150,
        "reads.split_sectors": 0.0258,
        "reads.wasted_prefetch": 0.0634,
        "writes.half_lines": 0.0319,
        "writes.lone_lines": 0.0053,
        "writes.many_split": 6.6321,
        "writes.pages": 0.0610,
        "writes.pages_in_tile": 0.0362,
        "writes.parts_of_words": 0.0025,
        "writes.scattered_split": 1.0570,
        "writes.short_runs": 0.2992,
        "writes.short_runs_in_tile": 0.0108,
        "writes.split_sectors": 0.6046,
    },
)

SMALL_WEIGHTS = Weights(
    0.8303,
    {
        "instructions.halo_passes": 0.2771,
        "instructions.issue_in_turn": 1.3957,
        "instructions.l1": 0.5192,
        "instructions.last_pass": 1.3300,
        "instructions.passes": 0.0919,
        "instructions.waits": 0.1458,
        "instructions.warps": 32.2000,
        "instructions.written_lines": 0.5936,
        "latency.barrier": 0.2164,
        "latency.block": 0.2719,
        "latency.conversions": 0.1211,
        "latency.digits": 0.0132,
        "latency.direct_edges": 0.4483,
        "latency.direct_passes": 0.3058,
        "latency.divisions": 0.3000,
        "latency.edge_passes": 0.0138,
        "latency.edges": 0.0750,
        "latency.few_blocks": 0.3712,
        "latency.gather": 0.0592,
        "latency.half_lines": 0.0905,
        "latency.idle_stores": 0.0780,
        "latency.l1": 0.1786,
        "latency.last_wave": 0.0610,
        "latency.later_waves": 0.0299,
        "latency.later_write_lines": 0.2228,
        "latency.launches": 0.1712,
        "latency.odd_rows": 0.0655,
        "latency.passes": 0.0283,
        "latency.read_lines": 0.3559,
        "latency.run_time_edges": 0.0300,
        "latency.second_reads": 0.1133,
        "latency.split_stores": 1.0516,
        "latency.store_passes": 0.0267,
        "latency.values": 0.0444,
        "occupancy.direct": 0.0698,
        "occupancy.idle": 1.1496,
        "occupancy.issue": 1.0000,
        "occupancy.ragged_tiles": 0.0565,
        "occupancy.rows_under_way": 0.0046,
        "occupancy.thin_tiles": 1.0000,
        "reads.direct_in_turn": 0.0036,
        "reads.direct_narrow": 0.0004,
        "reads.direct_spread": 0.0456,
        "reads.gaps": 0.7000,
        "reads.halo": 7.6855,
        "reads.overfetch": 0.3500,
        "reads.pages": 0.0073,
        "reads.prefetch": 0.0061,
        "reads.repeated": 0.0040,
        "reads.short_runs": 0.0606,
        "reads.split_line_pairs": 0.0021,
        "reads.split_lines_at_once": 0.0099,
        "reads.split_lines_in_tile": 0.0079,
        "reads.split_sectors": 0.0291,
        "reads.wasted_prefetch": 0.1088,
        "writes.half_lines": 0.0278,
        "writes.run_time_rows": 0.0300,
        "writes.scattered_split": 2.5303,
        "writes.short_runs": 0.3066,
    },
)
