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
    0.9410,
    {
        "instructions.halo_passes": 0.0803,
        "instructions.issue_in_turn": 0.9151,
        "instructions.l1": 0.5794,
        "instructions.last_pass": 0.8375,
        "instructions.passes": 0.0328,
        "instructions.read_lines": 0.1443,
        "instructions.waits": 1.4648,
        "instructions.warps": 7.4837,
        "instructions.written_lines": 0.7741,
        "occupancy.idle": 0.0935,
        "occupancy.issue": 1.0000,
        "occupancy.rows_under_way": 0.0019,
        "occupancy.staged": 0.0114,
        "occupancy.starts": 0.3974,
        "occupancy.thin_tiles": 1.0000,
        "occupancy.under_way": 0.0268,
        "reads.direct_in_turn": 0.0089,
        "reads.direct_lookups": 0.1410,
        "reads.direct_narrow": 0.0086,
        "reads.direct_scattered": 0.0097,
        "reads.direct_spread": 0.0523,
        "reads.gaps": 1.2316,
        "reads.halo": 0.8961,
        "reads.long_prefetch": 0.0256,
        "reads.overfetch": 1.2009,
        "reads.pages": 0.0179,
        "reads.prefetch": 0.0014,
        "reads.repeated": 0.0251,
        "reads.short_runs": 0.0144,
        "reads.short_runs_in_tile": 0.0059,
        "reads.split_line_pairs": 0.0100,
        "reads.split_lines": 0.0190,
        "reads.split_lines_at_once": 0.0288,
        "reads.split_lines_in_tile": 0.0075,
        "reads.split_sectors": 0.0129,
        "reads.wasted_prefetch": 0.0650,
        "writes.half_lines": 0.0163,
        "writes.lone_lines": 0.0042,
        "writes.many_split": 5.6383,
        "writes.narrow": 0.0009,
        "writes.pages": 0.0483,
        "writes.pages_in_tile": 0.0282,
        "writes.parts_of_words": 0.0013,
        "writes.scattered_split": 1.0472,
        "writes.short_runs": 0.2430,
        "writes.short_runs_in_tile": 0.0083,
        "writes.split_sectors": 0.5831,
    },
)
"""An estimate: a blend of the H200's with what a simpler model learnt on an H100."""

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
    0.8498,
    {
        "instructions.halo_passes": 0.2409,
        "instructions.issue_in_turn": 1.5315,
        "instructions.l1": 0.4878,
        "instructions.last_pass": 0.8212,
        "instructions.passes": 0.1018,
        "instructions.waits": 0.3598,
        "instructions.warps": 28.6607,
        "instructions.written_lines": 0.7111,
        "latency.barrier": 0.2098,
        "latency.block": 0.2524,
        "latency.conversions": 0.1136,
        "latency.digits": 0.0133,
        "latency.direct_edges": 0.4900,
        "latency.direct_passes": 0.3349,
        "latency.divisions": 0.3000,
        "latency.edge_passes": 0.0229,
        "latency.edges": 0.1381,
        "latency.few_blocks": 0.3964,
        "latency.gather": 0.0612,
        "latency.half_lines": 0.0939,
        "latency.l1": 0.1703,
        "latency.last_wave": 0.0621,
        "latency.later_waves": 0.0261,
        "latency.later_write_lines": 0.2109,
        "latency.launches": 0.1759,
        "latency.odd_rows": 0.0702,
        "latency.passes": 0.0283,
        "latency.read_lines": 0.3582,
        "latency.run_time_edges": 0.0300,
        "latency.split_stores": 0.8594,
        "latency.store_passes": 0.0246,
        "latency.values": 0.1179,
        "occupancy.direct": 0.0639,
        "occupancy.idle": 1.1557,
        "occupancy.issue": 1.0000,
        "occupancy.ragged_tiles": 0.0557,
        "occupancy.rows_under_way": 0.0035,
        "occupancy.thin_tiles": 1.0000,
        "reads.direct_in_turn": 0.0009,
        "reads.direct_lookups": 0.0051,
        "reads.direct_narrow": 0.0005,
        "reads.direct_spread": 0.0511,
        "reads.gaps": 0.7000,
        "reads.halo": 16.3492,
        "reads.overfetch": 0.3500,
        "reads.prefetch": 0.0064,
        "reads.repeated": 0.0044,
        "reads.short_runs": 0.0533,
        "reads.split_line_pairs": 0.0023,
        "reads.split_lines_at_once": 0.0110,
        "reads.split_lines_in_tile": 0.0096,
        "reads.split_sectors": 0.0303,
        "reads.wasted_prefetch": 0.1313,
        "writes.half_lines": 0.0312,
        "writes.run_time_rows": 0.0300,
        "writes.scattered_split": 2.8313,
        "writes.short_runs": 0.2985,
    },
)
