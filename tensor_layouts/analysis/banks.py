"""The cost of shared-memory instructions, in wavefronts, from the addresses of their lanes.

Shared memory is rows of 32 banks of 4 bytes. A warp's instruction is served in phases of 128
bytes: all 32 lanes for accesses of up to 4 bytes, 16 lanes at a time for 8 bytes, and 8 for 16.
A phase takes as many wavefronts as the most distinct words that it needs from any one bank.

>>> count_wavefronts(np.arange(32)[None] * 128, 4)  # a column of a 32x32 float tile
(32, 1)
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from tensor_layouts.errors import LayoutError

__all__ = ["ACCESS_BYTES", "ROW_BYTES", "WARP", "WORD_BYTES", "count_wavefronts"]

WARP = 32
WORD_BYTES = 4
ROW_BYTES = 128
ACCESS_BYTES = (1, 2, 4, 8, 16)


def count_wavefronts(
    byte_addresses: ArrayLike, access_bytes: int, *, load: bool = False
) -> tuple[int, int]:
    """The wavefronts of some instructions, and how many they would take with no conflict.

    ``byte_addresses`` has a row of 32 lanes for each instruction, negative where inactive.
    """
    addresses = np.asarray(byte_addresses).astype(np.int64, casting="safe", copy=False)
    if addresses.ndim != 2 or addresses.shape[1] != WARP or access_bytes not in ACCESS_BYTES:
        raise LayoutError("expected rows of 32 addresses, and accesses of 1, 2, 4, 8 or 16 bytes")
    if (np.maximum(addresses, 0) & (access_bytes - 1)).any():
        raise LayoutError(f"an address is not aligned to its {access_bytes}-byte access")
    unit = max(access_bytes, WORD_BYTES)
    slots = ROW_BYTES // unit
    units = addresses // unit
    merged = np.zeros(len(units), bool)
    if load and unit > WORD_BYTES:
        for distance in (1, 2):
            partner = units[:, np.arange(WARP) ^ distance]
            merged |= ((units == partner) | (units < 0) | (partner < 0)).all(axis=1)
    total = ideal = 0
    for phases in (units[~merged].reshape(-1, slots), units[merged].reshape(-1, 2 * slots)):
        if len(phases):
            phases = np.sort(phases, axis=1)
            fresh = phases >= 0
            fresh[:, 1:] &= phases[:, 1:] != phases[:, :-1]
            cells = (phases & (slots - 1)) + np.arange(len(phases))[:, None] * slots
            depth = np.bincount(cells[fresh], minlength=len(phases) * slots)
            costs = depth.reshape(-1, slots).max(axis=1)
            total, ideal = total + int(costs.sum()), ideal + int(np.count_nonzero(costs))
    return total, ideal
