"""What each cause of lost time costs, as a share of a memcpy's time.

``benchmarks/cost_model.py`` fits them to timings. Only the H100's have been fitted, and the other
targets borrow them. A term that is left out costs nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

__all__ = ["H100_SMALL_WEIGHTS", "H100_WEIGHTS", "Weights"]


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

H100_SMALL_WEIGHTS = Weights(
    0.8595,
    {
        "reads.gaps": 0.7,
        "reads.overfetch": 0.35,
        "instructions.l1_busy": 0.0010,
        "instructions.too_many": 0.0317,
        "latency.barrier": 0.4451,
        "latency.block": 0.2573,
        "latency.blocks": 0.0290,
        "latency.conversions": 0.1263,
        "latency.gather": 0.0573,
        "latency.heads": 0.1227,
        "latency.l1": 0.4015,
        "latency.last_wave": 0.1465,
        "latency.later_waves": 0.3841,
        "latency.store_passes": 0.0459,
        "latency.stores": 0.5417,
        "latency.thread": 0.0044,
        "occupancy.busy_and_few_blocks": 0.0517,
        "occupancy.direct": 0.1171,
        "occupancy.l1_and_few_warps": 0.0053,
        "occupancy.large_blocks": 0.0223,
        "occupancy.ragged_tiles": 0.0721,
        "occupancy.small_blocks": 0.0184,
        "occupancy.too_much_direct": 0.0031,
        "reads.direct_in_turn": 0.0148,
        "reads.direct_lines": 0.0381,
        "reads.direct_lookups": 0.0244,
        "reads.halo": 25.6170,
        "reads.prefetch": 0.0065,
        "reads.short_runs": 0.1539,
        "reads.short_runs_in_tile": 0.0043,
        "reads.split_lines": 0.0072,
        "reads.split_lines_at_once": 0.0145,
        "reads.wasted_prefetch": 0.1019,
        "writes.scattered_split": 4.0889,
        "writes.short_runs": 0.5286,
        "writes.short_runs_in_tile": 0.0046,
    },
)
