"""What each cause of lost time costs, as a share of a memcpy's time.

``benchmarks/cost_model.py`` fits them to timings. The H100 and the H200 each have a set for large
copies, and share one for small copies. Other targets borrow the H100's. A term that is left out
costs nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

__all__ = ["H100_WEIGHTS", "H200_WEIGHTS", "SMALL_WEIGHTS", "Weights"]


@dataclass(frozen=True)
class Weights:
    base: float
    """The time of a copy that loses none."""
    by_term: Mapping[str, float] = field(hash=False, repr=False)


H100_WEIGHTS = Weights(
    0.9677,
    {
        "reads.overfetch": 0.9581,
        "reads.gaps": 1.2306,
        "reads.short_runs": 0.0213,
        "reads.short_runs_in_tile": 0.0065,
        "reads.split_sectors": 0.0067,
        "reads.split_lines": 0.0152,
        "reads.split_lines_at_once": 0.0302,
        "reads.split_line_pairs": 0.0080,
        "reads.wasted_prefetch": 0.0559,
        "reads.halo": 4.0969,
        "reads.repeated": 0.0253,
        "reads.pages": 0.0269,
        "reads.direct_in_turn": 0.0049,
        "reads.direct_narrow": 0.0036,
        "reads.direct_lookups": 0.0853,
        "reads.direct_scattered": 0.0109,
        "writes.split_sectors": 0.5495,
        "writes.many_split": 5.0367,
        "writes.scattered_split": 0.5804,
        "writes.short_runs": 0.1277,
        "writes.short_runs_in_tile": 0.0114,
        "writes.pages": 0.0417,
        "writes.pages_in_tile": 0.0191,
        "writes.narrow": 0.0020,
        "occupancy.too_little": 0.0000,
        "occupancy.too_much": 0.0112,
        "occupancy.too_much_direct": 0.0023,
        "occupancy.small_blocks": 0.0085,
        "occupancy.ragged_tiles": 0.0034,
        "occupancy.few_and_little": 0.0793,
        "occupancy.busy_and_little": 0.0139,
        "occupancy.l1_and_few_warps": 0.0292,
        "occupancy.busy_and_few_blocks": 0.0791,
        "instructions.too_many": 0.1337,
        "instructions.l1_busy": 0.1166,
        "instructions.l1_full": 0.0772,
    },
)

H200_WEIGHTS = Weights(
    0.9425,
    {
        "instructions.l1_busy": 0.0583,
        "instructions.l1_full": 0.1265,
        "instructions.too_many": 0.1552,
        "occupancy.busy_and_few_blocks": 0.1180,
        "occupancy.busy_and_little": 0.0388,
        "occupancy.few_and_little": 0.0740,
        "occupancy.l1_and_few_warps": 0.0350,
        "occupancy.large_blocks": 0.0077,
        "occupancy.ragged_tiles": 0.0028,
        "occupancy.small_blocks": 0.0122,
        "occupancy.small_l1": 0.0099,
        "occupancy.too_little": 0.0211,
        "occupancy.too_much": 0.0152,
        "occupancy.too_much_direct": 0.0155,
        "reads.direct_in_turn": 0.0074,
        "reads.direct_lines": 0.0241,
        "reads.direct_lookups": 0.1164,
        "reads.direct_narrow": 0.0018,
        "reads.direct_scattered": 0.0087,
        "reads.direct_spread": 0.0355,
        "reads.gaps": 1.2327,
        "reads.halo": 4.2497,
        "reads.overfetch": 0.4904,
        "reads.pages": 0.0134,
        "reads.prefetch": 0.0030,
        "reads.repeated": 0.0707,
        "reads.short_runs": 0.0081,
        "reads.short_runs_in_tile": 0.0050,
        "reads.split_line_pairs": 0.0033,
        "reads.split_lines": 0.0311,
        "reads.split_lines_at_once": 0.0256,
        "reads.split_lines_in_tile": 0.0400,
        "reads.split_sectors": 0.0127,
        "reads.wasted_prefetch": 0.0259,
        "writes.half_lines": 0.0005,
        "writes.many_split": 5.9369,
        "writes.narrow": 0.0014,
        "writes.pages": 0.0712,
        "writes.pages_in_tile": 0.0384,
        "writes.parts_of_words": 0.0060,
        "writes.scattered_split": 0.5255,
        "writes.short_runs": 0.1982,
        "writes.short_runs_in_tile": 0.0327,
        "writes.split_sectors": 0.6236,
    },
)

SMALL_WEIGHTS = Weights(
    0.9806,
    {
        "instructions.l1_busy": 0.0698,
        "instructions.too_many": 0.0393,
        "latency.barrier": 0.2390,
        "latency.block": 0.2687,
        "latency.blocks": 0.0187,
        "latency.conversions": 0.1207,
        "latency.direct_edges": 0.3012,
        "latency.direct_passes": 0.3458,
        "latency.divisions": 0.3,
        "latency.edge_passes": 0.0239,
        "latency.edges": 0.1406,
        "latency.few_blocks": 0.3194,
        "latency.gather": 0.0514,
        "latency.l1": 0.1198,
        "latency.last_wave": 0.0612,
        "latency.later_waves": 0.2183,
        "latency.later_write_lines": 0.2100,
        "latency.launches": 0.2060,
        "latency.passes": 0.0091,
        "latency.passes_in_transfer": 0.0060,
        "latency.read_lines": 0.2935,
        "latency.store_passes": 0.0271,
        "latency.stores": 0.2149,
        "latency.values": 0.0699,
        "latency.write_lines": 0.0213,
        "occupancy.busy_and_few_blocks": 0.1547,
        "occupancy.direct": 0.0411,
        "occupancy.ragged_tiles": 0.0946,
        "occupancy.small_blocks": 0.0028,
        "occupancy.too_much_direct": 0.0062,
        "reads.direct_spread": 0.0624,
        "reads.gaps": 0.7000,
        "reads.halo": 4.3644,
        "reads.overfetch": 0.3500,
        "reads.prefetch": 0.0048,
        "reads.short_runs": 0.0211,
        "reads.split_line_pairs": 0.0010,
        "reads.split_lines": 0.0194,
        "reads.split_lines_at_once": 0.0294,
        "reads.split_lines_in_tile": 0.0069,
        "reads.split_sectors": 0.0140,
        "writes.half_lines": 0.0337,
        "writes.parts_of_words": 0.0021,
        "writes.run_time_rows": 0.01,
        "writes.scattered_split": 3.8706,
        "writes.short_runs": 0.0963,
    },
)
