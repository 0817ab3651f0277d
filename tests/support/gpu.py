"""`needs_gpu` skips a test where there is no GPU to run it on."""

import pytest
from cuda.core import Device


def _why_not():
    try:
        Device()
    except Exception as error:  # the type differs by version, and between no driver and no device
        return f"needs a GPU: {type(error).__name__}: {error}".splitlines()[0]
    return None


_REASON = _why_not()
needs_gpu = pytest.mark.skipif(_REASON is not None, reason=_REASON or "")
