"""Which stream a copy runs on, and which streams wait for which."""

import weakref

import pytest
from support.fake_arrays import DLPack, Interface, JaxArray, Stream
from support.fake_gpu import Launch, Wait

from tensor_layouts import Layout
from tensor_layouts.cuda import copy
from tensor_layouts.kernels import copy_kernel

TORCH, CUPY, NAMED, GIVEN = 0x10, 0x20, 0x30, 0x40


def by_kernel(src, dst, *, fn=None, **options):
    copy_kernel(Layout(8), Layout(8), "float32", fn=fn)(src, dst, **options)


@pytest.fixture(params=[copy, by_kernel])
def call(request, fake_gpu):
    yield request.param
    fake_gpu.settle()
    assert fake_gpu.host_waits == 0
    assert fake_gpu.events == []


@pytest.fixture
def array(fake_gpu, fake_torch, fake_cupy):
    fake_torch.streams[0], fake_cupy.streams[0] = TORCH, CUPY
    kinds = {
        "torch": fake_torch.Tensor,
        "cupy": fake_cupy.ndarray,
        "named": lambda memory: Interface(memory, stream=NAMED),
        "plain": Interface,
        "dlpack": DLPack,
        "jax": JaxArray,
    }
    return lambda kind, length=8: kinds[kind](fake_gpu.zeros(length))


def between(stream, *others):
    """A launch that comes after what the others hold, and before what they get next."""
    before, after = [Wait(stream, other) for other in others], [Wait(o, stream) for o in others]
    return [*before, Launch(stream), *after]


@pytest.mark.parametrize(
    ("src", "dst", "stream", "expected"),
    [
        ("torch", "torch", None, between(TORCH)),
        ("cupy", "cupy", None, between(CUPY)),
        ("plain", "plain", None, between(0)),
        ("named", "named", None, between(NAMED)),
        ("torch", "cupy", None, between(CUPY, TORCH)),
        ("cupy", "torch", None, between(TORCH, CUPY)),
        ("named", "torch", None, between(TORCH, NAMED)),
        ("torch", "plain", None, between(TORCH)),
        ("cupy", "dlpack", None, between(CUPY)),
        ("torch", "cupy", GIVEN, between(GIVEN)),
        ("torch", "torch", Stream(GIVEN), between(GIVEN)),
        ("torch", "torch", 0, between(0)),
        ("named", "torch", GIVEN, between(GIVEN, NAMED)),
        ("named", "torch", NAMED, between(NAMED)),
    ],
)
def test_choice_and_order(fake_gpu, array, call, src, dst, stream, expected):
    src, dst = array(src), array(dst)
    for _ in ("cold", "warm"):
        call(src, dst, stream=stream)
    assert fake_gpu.log == expected * 2


def test_the_current_stream_is_read_at_each_call_for_the_arrays_gpu(fake_gpu, fake_torch, call):
    src, dst = (fake_torch.Tensor(fake_gpu.zeros(8, ordinal=1)) for _ in range(2))
    streams = [*range(100, 120), 100]
    for fake_torch.streams[1] in streams:
        call(src, dst)
    assert fake_gpu.log == [Launch(stream, 1) for stream in streams]


def test_a_scalar_of_another_library_is_waited_for(fake_gpu, array, call):
    call(array("torch"), array("torch"), fn=lambda x, s: x * s, scalars=[array("cupy", 1)])
    assert fake_gpu.log == between(TORCH, CUPY)


@pytest.mark.parametrize(
    ("dst", "stream", "told"), [("torch", None, TORCH), ("torch", GIVEN, GIVEN), ("plain", None, 1)]
)
def test_an_exporter_is_told_the_stream_before_the_launch(fake_gpu, array, call, dst, stream, told):
    """DLPack names the default stream 1, and forbids 0."""
    src = array("jax")
    src.streams = fake_gpu.log
    call(src, array(dst), stream=stream)
    assert fake_gpu.log[-2] == told
    assert isinstance(fake_gpu.log[-1], Launch)


def test_only_sm_90_and_later_launch_early_and_the_kernel_then_waits(fake_gpu, call):
    for ordinal in (0, 1):
        call(*(Interface(fake_gpu.zeros(8, ordinal=ordinal)) for _ in range(2)))
    assert fake_gpu.early == [True, False]
    assert "await_previous_kernel();" in fake_gpu.launched[0]


def test_a_borrowed_source_lives_until_the_copy_has_run(fake_gpu, array, call):
    src = array("jax")
    alive = weakref.ref(src)
    call(src, array("torch"))
    del src
    assert alive() is not None
    fake_gpu.settle()
    assert alive() is None


def test_a_tensor_whose_storage_was_freed_is_refused(fake_gpu, array, call):
    src, dst = array("torch"), array("torch")
    call(src, dst)
    src.data_ptr = src.get_device = lambda: 0
    with pytest.raises(ValueError, match="no memory"):
        call(src, dst)
    assert len(fake_gpu.launched) == 1
