"""A shortcut must do just what the long way does."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tensor_layouts import parse
from tensor_layouts.cuda import copy, prepare
from tensor_layouts.kernels import copy_kernel
from tensor_layouts.runtime import calls, dispatch, driver
from tensor_layouts.runtime.views import View


def long_calls():
    info = calls.call_of.cache_info()
    return info.hits + info.misses


@pytest.fixture(params=["torch", "cupy"])
def wrap(request, fake_torch, fake_cupy):
    return fake_torch.Tensor if request.param == "torch" else fake_cupy.ndarray


def affine(x, scale, shift):
    return x * scale + shift


@pytest.mark.parametrize("way", ["copy", "prepare", "kernel"])
def test_like_arrays_take_a_shortcut_with_their_own_scalars(fake_gpu, wrap, way):
    kernel = copy_kernel(parse("(4,M):(1,4)"), parse("(4,M):(M,1)"), "float32", fn=affine)
    move = None
    for first, shift in [(1, 0.5), (100, 3), (200, np.float32(-2))]:
        src, dst = fake_gpu.new(np.arange(first, first + 32).reshape(8, 4)), fake_gpu.zeros((4, 8))
        scalars = wrap(fake_gpu.new([first])), shift
        if way == "copy":
            copy(wrap(src.T), wrap(dst), fn=lambda x: -x)
            copy(wrap(src.T), wrap(dst), fn=affine, scalars=scalars)
        elif way == "prepare":
            move = move or prepare(wrap(src.T), wrap(dst), fn=affine, scalars=scalars)
            assert not dst.any()
            move(wrap(src.T), wrap(dst), scalars=scalars)
        else:
            kernel(wrap(src), wrap(dst), sizes={"M": 8}, scalars=list(scalars))
        assert np.array_equal(dst, src.T * first + shift)
    assert long_calls() == 1 + (way == "copy")


def test_a_function_is_known_by_what_it_does_now(fake_gpu, wrap):
    src, dst = fake_gpu.new([-0.0, 1]), fake_gpu.zeros(2)

    def fn(x):
        return x + term

    for term in (0.0, -0.0, 2, 0.0):
        copy(wrap(src), wrap(dst), fn=fn)
        assert dst.tobytes() == (src + np.float32(term)).tobytes()


def test_only_code_that_can_see_nothing_else_is_traced_once(fake_gpu, fake_torch):
    src, dst, names = fake_gpu.new([-0.0, 1]), fake_gpu.zeros(2), {}
    for term in (0.0, -0.0, 2, 0.0):
        names["term"] = term
        for text in (
            f"lambda x: x + {term}",
            "lambda x: x + term",
            "lambda x, t=term: x + t",
            "lambda x, *, t=term: x + t",
            "lambda x: (lambda: x + term)()",
        ):
            copy(fake_torch.Tensor(src), fake_torch.Tensor(dst), fn=eval(text, names))
            assert dst.tobytes() == (src + np.float32(term)).tobytes()


def test_a_kernels_sizes_are_part_of_what_is_remembered(fake_gpu, wrap):
    kernel, src = copy_kernel(parse("M:1"), parse("M:1"), "float32"), fake_gpu.counting(8)
    for size in (3, np.int64(5), 3):
        dst = fake_gpu.zeros(8)
        kernel(wrap(src), wrap(dst), sizes={"M": size})
        assert np.count_nonzero(dst) == size
    with pytest.raises((TypeError, ValueError), match="the size M"):
        kernel(wrap(src), wrap(dst), sizes={"M": 3.0})


def test_a_prepared_call_has_defaults_and_takes_other_arrays(fake_gpu, wrap):
    src, dst = fake_gpu.counting((4, 8)), fake_gpu.zeros((4, 8))
    move = prepare(wrap(src), wrap(dst), fn=affine, scalars=[2, 1], stream=7)
    assert len(fake_gpu.compiled) == 1
    assert fake_gpu.log == []
    for part in (src, src[::-1], src.reshape(8, 4).T, src[1:, 1:], src.view("int32")):
        out = fake_gpu.zeros(part.shape)
        move(wrap(part), wrap(out))
        assert np.allclose(out, part * 2.0 + 1)
    assert {launch.stream for launch in fake_gpu.log} == {7}
    for arrays, scalars, message in [
        ((src, src), (2, 1), "src overlaps dst"),
        ((src[:2], dst), (2, 1), "shapes differ"),
        ((src, dst), (2,), "takes 2 scalars"),
        ((src, dst), (2, 1j), "real number"),
        ((src, dst), (2, wrap(dst[0, :1])), "inside dst"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            move(*map(wrap, arrays), scalars=scalars)


def test_a_repeated_prepared_call_follows_the_stream_and_the_context(fake_gpu, fake_torch):
    src, dst = fake_gpu.counting((4, 8)), fake_gpu.zeros((4, 8))
    tensors = fake_torch.Tensor(src), fake_torch.Tensor(dst)
    move = prepare(*tensors)

    def repeat(stream):
        fake_torch.streams[0] = stream
        for _ in range(4):
            src[:] += 1
            fake_gpu.log.clear()
            move(*tensors)
            assert np.array_equal(src, dst)
            assert fake_gpu.log == [(stream, 0)]

    for stream in [*range(3, 23), 3]:
        repeat(stream)
    with driver.device(1).current():
        repeat(3)
    repeat(3)
    with ThreadPoolExecutor() as pool:
        pool.submit(repeat, 3).result()


def test_options_leave_the_short_path_and_do_not_enter_it(fake_gpu, fake_torch):
    src, dst = (fake_torch.Tensor(fake_gpu.counting(4)) for _ in range(2))
    for fn in (None, lambda x: -x, None):
        copy(src, dst, fn=fn)
        assert np.array_equal(dst.array, -src.array if fn else src.array)
    wider = fake_torch.Tensor(fake_gpu.zeros(6))
    copy(src, wider, fill=1)
    with pytest.raises(ValueError, match="shapes differ"):
        copy(src, wider)


def test_a_destination_that_requires_grad_is_checked_each_time(fake_gpu, fake_torch):
    src = fake_torch.Tensor(fake_gpu.counting(4))
    dst = fake_torch.Tensor(fake_gpu.zeros(4), requires_grad=True)
    fake_torch.grad = False
    copy(src, dst)
    fake_torch.grad = True
    with pytest.raises(ValueError, match="requires grad"):
        copy(src, dst)
    assert len(fake_gpu.log) == 1


@pytest.mark.filterwarnings("ignore:src requires grad")
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_both_paths_agree_on_every_pair_near_a_remembered_one(
    fake_gpu, fake_torch, monkeypatch, dtype
):
    Tensor = fake_torch.Tensor
    near, far = (fake_gpu.counting(128, dtype, ordinal) for ordinal in (0, 1))
    start, size = near.copy(), near.itemsize

    class Subclass(Tensor):
        pass

    def variants(offset):
        def at(buffer=near, shift=0):
            return buffer[offset + shift :][:16].reshape(4, 4)

        arrays = [at(), at(far), at(start), at()[:3], at().T, at(shift=1), at(shift=12)]
        arrays += [at(shift=-12), at().view(f"i{size}"), as_strided(at(), strides=(0, size))]
        arrays.append(at(near.view("u1")[2 : 2 - size].view(dtype)))
        flags = [{"neg": True}, {"requires_grad": True}] + [{"conj": True}] * (size == 8)
        return [*map(Tensor, arrays), *(Tensor(at(), **f) for f in flags), Subclass(at(), neg=True)]

    def outcome(src, dst):
        near[:], far[:], fake_gpu.log[:] = start, start, []
        try:
            copy(src, dst)
        except (TypeError, ValueError) as error:
            return str(error), *fake_gpu.log
        return None, near.tobytes(), far.tobytes(), *fake_gpu.log

    pairs = list(itertools.product(variants(32), variants(48)))
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "_shortcut", lambda *_: None)
        expected = list(itertools.starmap(outcome, pairs))
    assert 0 < sum(result[0] is None for result in expected) < len(pairs)
    for _ in ("cold", "warm"):
        assert list(itertools.starmap(outcome, pairs)) == expected
    assert dispatch._shortcuts


@pytest.mark.parametrize("step", [1, 2])
def test_overlap_is_judged_anew_at_every_distance(fake_gpu, fake_torch, step):
    both = fake_gpu.counting(32, "complex128").view("float64")
    for shift in [*range(-12, 13)] * 2:
        src, dst = both[24 + shift :: step][:5], both[24::step][:5]
        tensors = fake_torch.Tensor(src), fake_torch.Tensor(dst)
        if np.shares_memory(src, dst):
            with pytest.raises(ValueError, match="src overlaps dst"):
                copy(*tensors)
        else:
            copy(*tensors)
            assert np.array_equal(src, dst)


def test_memory_stays_bounded_however_many_shapes_pass(fake_gpu, fake_torch):
    fake_gpu.cuLaunchKernelEx = lambda *_: (0,)
    src, dst = fake_gpu.zeros(1200), fake_gpu.zeros(1200)
    for length in range(2, 1200):
        copy(fake_torch.Tensor(src[:length]), fake_torch.Tensor(dst[:length]))
    sizes = [cache.cache_info().currsize for cache in (calls.call_of, View.of)]
    assert max(len(dispatch._shortcuts), *sizes) <= 1024
    assert len(fake_gpu.compiled) <= 5
