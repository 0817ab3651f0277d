"""The GPUs that kernels are planned for.

Limits are from the CUDA programming guide's table of compute capabilities. The multiprocessors,
L2 and bandwidth are those of one typical card; a launch uses the real device's figures.

>>> target_of("sm_80").multiprocessors, target_of("sm_90a").has("tma")
(108, True)
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, replace
from typing import Literal

from tensor_layouts.hardware.banks import Banks, banks_of
from tensor_layouts.hardware.weights import H100_WEIGHTS, H200_WEIGHTS, SMALL_WEIGHTS, Weights

__all__ = [
    "LARGEST_GRID",
    "LINE_BYTES",
    "MAX_THREADS",
    "SECTOR_BYTES",
    "STATIC_SHARED_BYTES",
    "VECTOR_BYTES",
    "WARP",
    "Target",
    "target_of",
]

WARP = 32
VECTOR_BYTES = 16
"""The most that a thread moves in one instruction."""
SECTOR_BYTES = 32
"""The least that L2 moves."""
LINE_BYTES = 128
"""A line of the caches, and a row of the shared-memory banks."""
MAX_THREADS = 1024
LARGEST_GRID = (1 << 31) - 1
STATIC_SHARED_BYTES = 48 << 10
"""Above this, a kernel's shared memory is dynamic: the launch asks for it."""

Feature = Literal["cp.async", "cache hints", "early launch", "stmatrix", "tma"]
_SINCE: dict[Feature, int] = {
    "cp.async": 80,
    "cache hints": 80,
    "early launch": 90,
    "stmatrix": 90,
    "tma": 90,
}


@dataclass(frozen=True)
class Target:
    arch: str
    card: str
    multiprocessors: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    shared_per_multiprocessor: int
    l2_bytes: int
    bytes_per_clock: float
    """What DRAM moves for each multiprocessor in one of its cycles."""
    weights: Weights = H100_WEIGHTS
    small_weights: Weights = SMALL_WEIGHTS
    released_bytes: int = 0
    """How much of what it reads last a large copy releases from L2. With 0, it holds nothing."""
    stack_period: int = 0
    """Bytes after which addresses favour the same stacks of the memory again; 0 if unknown."""

    @functools.cached_property
    def capability(self) -> int:
        return int(self.arch[3:].rstrip("af"))

    @property
    def banks(self) -> Banks:
        return banks_of(None)

    @functools.cached_property
    def reserved_shared(self) -> int:
        """The bytes of shared memory that the system takes from each block."""
        return 1024 if self.capability >= 80 else 0

    @property
    def shared_per_block(self) -> int:
        return self.shared_per_multiprocessor - self.reserved_shared

    def has(self, feature: Feature) -> bool:
        return self.capability >= _SINCE[feature]

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        """How many blocks a multiprocessor holds, if each thread has this many registers."""
        # Each quarter of a multiprocessor has its own 512 registers a lane, and holds whole warps.
        warps = 4 * min(512 // registers, self.threads_per_multiprocessor // (4 * WARP))
        by_shared = self.shared_per_multiprocessor // max(shared_bytes + self.reserved_shared, 1)
        return max(min(self.blocks_per_multiprocessor, warps // -(-threads // WARP), by_shared), 1)

    def __hash__(self) -> int:
        return hash((self.arch, self.card))


_KB, _MB = 1 << 10, 1 << 20
_TARGETS = (
    Target("sm_75", "T4", 40, 1024, 16, 64 * _KB, 4 * _MB, 5.0),
    Target("sm_80", "A100", 108, 2048, 32, 164 * _KB, 40 * _MB, 13.4),
    Target("sm_86", "A10", 72, 1536, 16, 100 * _KB, 6 * _MB, 4.9),
    Target("sm_87", "Orin", 16, 1536, 16, 164 * _KB, 4 * _MB, 9.8),
    Target("sm_89", "L40S", 142, 1536, 24, 100 * _KB, 96 * _MB, 2.4),
    Target(
        "sm_90",
        "H100",
        132,
        2048,
        32,
        228 * _KB,
        50 * _MB,
        12.8,
        released_bytes=21 * _MB,
        stack_period=320 * _KB,
    ),
    Target(
        "sm_90",
        "H200",
        132,
        2048,
        32,
        228 * _KB,
        60 * _MB,
        18.4,
        H200_WEIGHTS,
        released_bytes=25 * _MB,
    ),
    Target("sm_100", "B200", 148, 2048, 32, 228 * _KB, 126 * _MB, 26.5),
    Target("sm_110", "Thor", 20, 1536, 24, 228 * _KB, 32 * _MB, 8.7),
    Target("sm_120", "RTX 5090", 170, 1536, 24, 100 * _KB, 96 * _MB, 4.4),
)


def target_of(arch: str, device_name: str = "") -> Target:
    """The row for an architecture, or for the nearest earlier one; a named card's if it has one."""
    if not isinstance(arch, str) or not re.fullmatch(r"sm_[0-9]{2,3}[af]?", arch):
        raise ValueError(f"arch must be a real architecture such as 'sm_90', not {arch!r}")
    return _row(arch, device_name)


@functools.lru_cache(maxsize=64)
def _row(arch: str, device_name: str) -> Target:
    capability = int(arch[3:].rstrip("af"))
    earlier = [row for row in _TARGETS if row.capability <= capability]
    if not earlier:
        raise ValueError(f"arch must be sm_75 or later, which CUDA 13 compiles for, not {arch}")
    rows = [row for row in earlier if row.arch == earlier[-1].arch]
    return replace(next((row for row in rows if row.card in device_name), rows[0]), arch=arch)
