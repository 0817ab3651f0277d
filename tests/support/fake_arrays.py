"""NumPy views of a `FakeGpu`'s memory, dressed as each library's device arrays."""

import collections
import ctypes
import functools
import sys
from types import ModuleType, SimpleNamespace

_CUDA = 2
_ML_DTYPES = 2  # what `isbuiltin` says of a type that was added to NumPy


class Interface:
    """Has the CUDA array interface and nothing else, as Numba's arrays do."""

    def __init__(self, array, **fields):
        self.dtype = array.dtype
        self.__cuda_array_interface__ = {**array.__array_interface__, **fields}
        self._keep = array


class _Capsule(ctypes.Structure):
    """DLManagedTensorVersioned, as far as its strides."""

    _fields_ = (
        ("header", ctypes.c_uint64 * 5),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank_dtype_and_shape", ctypes.c_uint64 * 2),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    )


_contents = ctypes.PYFUNCTYPE(ctypes.POINTER(_Capsule), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DLPack:
    """Exports DLPack and nothing else. `streams` are those that it was asked to order."""

    def __init__(self, array, ordinal=0, *, unsigned_strides=False):
        self.array, self.ordinal, self.unsigned_strides = array, ordinal, unsigned_strides
        self.dtype, self.streams = array.dtype, []

    def __dlpack_device__(self):
        return _CUDA, self.ordinal

    def __dlpack__(self, *, stream=None, max_version=None):
        if max_version is None:
            raise BufferError("only a versioned capsule can mark an array read-only")
        self.streams.append(stream)
        array = self.array
        bits = array.view(f"u{array.itemsize}") if array.dtype.isbuiltin == _ML_DTYPES else array
        capsule = bits.__dlpack__(max_version=max_version)
        tensor = _contents(capsule, b"dltensor_versioned").contents
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        for k, stride in enumerate(array.strides if self.unsigned_strides else ()):
            tensor.strides[k] = stride % 2**64 // array.itemsize
        return capsule


class JaxArray(DLPack):
    __module__ = "jaxlib._jax"


class Stream:
    def __init__(self, handle):
        self.handle = handle

    def __cuda_stream__(self):
        return 0, self.handle


class _TorchType:
    __module__ = "torch"

    def __init__(self, dtype):
        self.name, self.itemsize = dtype.name, dtype.itemsize

    def __repr__(self):
        return f"torch.{self.name}"


_torch_type = functools.cache(_TorchType)


def install_torch(gpu, monkeypatch):
    """``torch.Tensor(array)``. ``torch.streams`` has each GPU's current stream."""

    class Tensor:
        def __init__(self, array, *, neg=False, conj=False, requires_grad=False):
            self.array, self.shape, self.requires_grad = array, array.shape, requires_grad
            self.dtype, self.itemsize, self._version = _torch_type(array.dtype), array.itemsize, 0
            self.is_neg, self.is_conj = lambda: neg, lambda: conj

        @property
        def is_cuda(self):
            return self.get_device() >= 0

        def get_device(self):
            ordinal = gpu.ordinal_of(self.data_ptr()) if self.array.size else 0
            return -1 if ordinal is None else ordinal

        def data_ptr(self):
            return self.array.ctypes.data if self.array.size else 0

        def stride(self):
            return tuple(stride // self.array.itemsize for stride in self.array.strides)

        def storage_offset(self):
            return 0

        def untyped_storage(self):
            return SimpleNamespace(nbytes=lambda: 1 << 40)

        def facts(self):
            flags = self.is_neg(), self.is_conj(), self.requires_grad
            return type(self), self.shape, self.stride(), self.dtype, self.get_device(), flags

    def guards(*tensors, **_):
        facts = [tensor.facts() for tensor in tensors]
        return SimpleNamespace(
            check=lambda *others: facts == [isinstance(t, Tensor) and t.facts() for t in others]
        )

    def increment_versions(tensors):
        for tensor in tensors:
            tensor._version += 1

    torch, Space = ModuleType("torch"), SimpleNamespace
    torch.Tensor, torch.streams, torch.grad = Tensor, collections.defaultdict(int), True
    torch.is_grad_enabled, torch.jit = lambda: torch.grad, Space(is_tracing=lambda: False)
    torch.compiler = Space(is_dynamo_compiling=lambda: False)
    torch.Stream, torch.nn = type("Stream", (), {}), Space(Parameter=None)
    torch.cuda = Space(current_stream=lambda k: Space(cuda_stream=torch.streams[k]))
    torch.autograd = Space(
        graph=Space(increment_version=lambda tensor: increment_versions([tensor])),
        forward_ad=Space(_current_level=-1, unpack_dual=lambda tensor: Space(tangent=None)),
    )
    torch._C = Space(
        _cuda_getCurrentRawStream=lambda ordinal: torch.streams[ordinal],
        _dynamo=Space(guards=Space(TensorGuards=guards)),
        _increment_version=increment_versions,
        _len_torch_dispatch_stack=lambda: 0,
    )
    for name in ("torch._dynamo", "torch.fx.experimental.proxy_tensor"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch


def install_cupy(gpu, monkeypatch):
    """``cupy.ndarray(array)``. ``cupy.streams`` has each GPU's current stream."""

    class ndarray(DLPack):
        def __init__(self, array):
            pointer = array.ctypes.data if array.size else 0
            super().__init__(array, gpu.ordinal_of(pointer) or 0, unsigned_strides=True)
            self.shape, self.strides = array.shape, array.strides
            self.data = SimpleNamespace(ptr=pointer, device_id=self.ordinal)

    cupy = ModuleType("cupy")
    cupy.ndarray, cupy.streams = ndarray, collections.defaultdict(int)
    cupy.cuda = SimpleNamespace(get_current_stream=lambda k: SimpleNamespace(ptr=cupy.streams[k]))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy
