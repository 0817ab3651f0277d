"""Bytes on disk under a key. Nothing that happens to the folder can do more than cost time."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from pathlib import Path
from typing import Any

from tensor_layouts.cuda.driver import import_cuda

__all__ = ["read", "write"]

_DIGEST_BYTES = 32
_MOST_BYTES = {"cubins-v1": 256 << 20}


@functools.cache
def _open(path: Path) -> Any:
    cache = import_cuda("cuda.core.utils").FileStreamProgramCache
    return cache(path, max_size_bytes=_MOST_BYTES.get(path.name))


def _shelf(name: str) -> Any:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return _open(Path(os.environ.get("TENSOR_LAYOUTS_CACHE") or f"{base}/tensor_layouts", name))


def _digest(key: str, payload: bytes = b"") -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def read(shelf: str, key: str) -> bytes | None:
    """What was written, if it is there and whole."""
    try:
        entry: bytes = _shelf(shelf)[_digest(key)]
    except (KeyError, OSError):
        return None
    payload = entry[_DIGEST_BYTES:]
    return payload if entry[:_DIGEST_BYTES] == _digest(key, payload) else None


def write(shelf: str, key: str, payload: bytes) -> None:
    with contextlib.suppress(OSError):
        _shelf(shelf)[_digest(key)] = _digest(key, payload) + payload
