"""The cost of shared-memory instructions, in wavefronts, from the addresses of their lanes.

Shared memory is rows of 32 banks of 4 bytes. A warp's instruction is served in phases of 128
bytes: all 32 lanes for accesses of up to 4 bytes, 16 lanes at a time for 8 bytes, and 8 for 16.
A phase takes as many wavefronts as the most distinct words that it needs from any one bank.
A wide load whose lanes read in pairs has half as many phases, each of twice as many lanes.

>>> count_wavefronts(np.arange(32)[None] * 128, 4)  # a column of a 32x32 float tile
(32, 1)
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tensor_layouts.core.scalars import log2
from tensor_layouts.core.tables import Table
from tensor_layouts.errors import LayoutError

__all__ = [
    "ACCESS_BYTES",
    "ROW_BYTES",
    "WARP",
    "WORD_BYTES",
    "BankUse",
    "bank_use",
    "count_wavefronts",
]

WARP = 32
WORD_BYTES = 4
ROW_BYTES = 128
ACCESS_BYTES = (1, 2, 4, 8, 16)

_LANES = np.arange(WARP)


class BankUse(NamedTuple):
    """How instructions use the banks. A slot is the run of banks that one access covers."""

    phases: Table
    """By (instruction, lane): the phase that serves the lane."""
    slots: Table
    """By (instruction, lane): its slot, or -1 if it is inactive."""
    depths: Table
    """By (instruction, phase, slot): the distinct rows that are needed."""
    wavefronts: Table
    """By instruction."""
    ideal: Table
    """By instruction: its wavefronts if no phase had a conflict."""


def count_wavefronts(
    byte_addresses: ArrayLike, access_bytes: int, *, load: bool = False
) -> tuple[int, int]:
    """The wavefronts of some instructions, and how many they would take with no conflict.

    ``byte_addresses`` has a row of 32 lanes for each instruction, negative where inactive.
    """
    use = bank_use(byte_addresses, access_bytes, load=load)
    return int(use.wavefronts.sum()), int(use.ideal.sum())


def bank_use(byte_addresses: ArrayLike, access_bytes: int, *, load: bool = False) -> BankUse:
    """`count_wavefronts` in detail."""
    addresses = np.asarray(byte_addresses).astype(np.int64, casting="safe", copy=False)
    if addresses.ndim != 2 or addresses.shape[1] != WARP or access_bytes not in ACCESS_BYTES:
        raise LayoutError("expected rows of 32 addresses, and accesses of 1, 2, 4, 8 or 16 bytes")
    if (np.maximum(addresses, 0) & (access_bytes - 1)).any():
        raise LayoutError(f"an address is not aligned to its {access_bytes}-byte access")
    slot_bytes = max(int(access_bytes), WORD_BYTES)
    slot_count, phase_count = ROW_BYTES // slot_bytes, slot_bytes // WORD_BYTES
    units = addresses >> log2(slot_bytes)
    merged = _lanes_pair_up(units) if load and phase_count > 1 else np.zeros(len(units), bool)
    phases = _LANES >> log2(slot_count) >> merged[:, None]
    # Slot and phase make five bits together; sorting puts a phase's equal accesses side by side.
    keys = np.sort(units * phase_count + phases, axis=1)
    fresh = keys >= 0
    fresh[:, 1:] &= keys[:, 1:] != keys[:, :-1]
    cells = (keys & (WARP - 1)) + WARP * np.arange(len(keys))[:, None]
    counts = np.bincount(cells[fresh], minlength=keys.size)
    depths = counts.reshape(-1, slot_count, phase_count).swapaxes(1, 2)
    costs = depths.max(axis=2)
    slots = np.where(units < 0, -1, units & (slot_count - 1))
    return BankUse(phases, slots, depths, costs.sum(axis=1), (costs > 0).sum(axis=1))


def _lanes_pair_up(units: Table) -> Table:
    """By instruction: whether all lanes n and n ^ 1 read alike, or all lanes n and n ^ 2."""
    merged = np.zeros(len(units), np.int64)
    for distance in (1, 2):
        partners = units[:, _LANES ^ distance]
        merged |= ((units == partners) | ((units | partners) < 0)).all(axis=1)
    return merged
