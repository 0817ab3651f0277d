import pytest
from support.fake_arrays import DLPack, Interface, install_cupy, install_torch


@pytest.fixture
def fake_torch(fake_gpu, monkeypatch):
    return install_torch(fake_gpu, monkeypatch)


@pytest.fixture
def fake_cupy(fake_gpu, monkeypatch):
    return install_cupy(fake_gpu, monkeypatch)


@pytest.fixture(params=["torch", "cupy", "dlpack", "interface"])
def wrap(request, fake_gpu, fake_torch, fake_cupy):
    """Makes a view of the fake GPU's memory a device array, of each kind in turn."""
    return {
        "torch": fake_torch.Tensor,
        "cupy": fake_cupy.ndarray,
        "dlpack": lambda array: DLPack(array, fake_gpu.ordinal_of(array.ctypes.data) or 0),
        "interface": Interface,
    }[request.param]
