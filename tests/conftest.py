import tempfile

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep out of the user's cache, from collection on and in child processes too."""
    folder, patch = tempfile.TemporaryDirectory(prefix="tensor-layouts-"), pytest.MonkeyPatch()
    patch.setenv("TENSOR_LAYOUTS_CACHE", folder.name)
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """An empty cache on disk, and nothing of the runtime's left in memory before or after."""
    from support.fake_gpu import forget

    monkeypatch.setenv("TENSOR_LAYOUTS_CACHE", str(tmp_path / "cache"))
    forget()
    yield tmp_path / "cache"
    forget()


@pytest.fixture
def fake_gpu(cache_folder, monkeypatch):
    """Two simulated GPUs in place of CUDA's driver and compiler."""
    from support.fake_gpu import FakeGpu

    gpu = FakeGpu(monkeypatch)
    yield gpu
    gpu.settle()
