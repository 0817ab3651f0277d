"""Bytes on disk under a key. Nothing that happens to the folder can do more than cost time.

An entry is a file: a line with the SHA-256 of its key and payload, in hex, and then the payload.
cuda.core's cache will not do. It is slow to import, and once full it looks at every file on each
write, which takes several times as long as compiling.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

from tensor_layouts.files import write_whole

__all__ = ["CALLS", "CUBINS", "TUNING", "read", "write"]

CUBINS, CALLS = "cubins-v2", "calls-v1"
"""Caches, which drop what was written first."""
TUNING = "tuning"
"""Kept for good. Every later release reads these files, so their names and form are fixed."""

_MOST_CACHED = 2048
_UNUSABLE = OSError, RuntimeError  # the second when there is no home folder


def _folder(shelf: str) -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.environ.get("TENSOR_LAYOUTS_CACHE") or f"{base}/tensor_layouts"
    return Path(root, shelf).expanduser()


def _digest(key: str, payload: bytes = b"") -> str:
    return hashlib.sha256(key.encode() + payload).hexdigest()


def read(shelf: str, key: str) -> bytes | None:
    """What was written, if it is there and whole."""
    try:
        entry = (_folder(shelf) / _digest(key)).read_bytes()
    except _UNUSABLE:
        return None
    checksum, _, payload = entry.partition(b"\n")
    return payload if checksum == _digest(key, payload).encode() else None


def write(shelf: str, key: str, payload: bytes) -> None:
    with contextlib.suppress(*_UNUSABLE):
        folder = _folder(shelf)
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / _digest(key), _digest(key, payload).encode() + b"\n" + payload)
        # Many go at once, because finding the oldest takes a look at every file.
        if shelf != TUNING and len(os.listdir(folder)) > _MOST_CACHED:
            for path in sorted(folder.iterdir(), key=os.path.getmtime)[: _MOST_CACHED // 4]:
                path.unlink()
