"""`copy`, `prepare` and a kernel's call, as autograd and the tracers see them."""

import warnings

import pytest

from tensor_layouts import Layout
from tensor_layouts.cuda import copy, prepare
from tensor_layouts.kernels import copy_kernel
from tensor_layouts.runtime import calls

pytestmark = pytest.mark.torch


@pytest.fixture(params=["copy", "prepare", "kernel"])
def call(request, torch, gpu):
    """Copies 8 floats, and has done so before, so that it has a shortcut."""
    src, dst = torch.ones(8, device=gpu), torch.ones(8, device=gpu)
    made = {
        "copy": lambda: copy,
        "prepare": lambda: prepare(src, dst),
        "kernel": lambda: copy_kernel(Layout(8), Layout(8), "float32"),
    }[request.param]()
    made(src, dst)
    before = calls.call_of.cache_info()
    made(dst, src)
    assert calls.call_of.cache_info() == before
    return made


def test_backward_notices_that_a_saved_tensor_was_overwritten(torch, gpu, call):
    w, x = torch.ones(8, device=gpu, requires_grad=True), torch.ones(16, device=gpu)
    for part in (x[:8], x[1:9]):
        y = (w * x[::2]).sum()
        call(torch.full((8,), 7.0, device=gpu), part)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward()


def test_every_repeat_is_checked_and_counts_as_a_write(torch, gpu, call):
    src, dst = torch.ones(8, device=gpu), torch.ones(8, device=gpu)
    for version in range(1, 5):
        call(src, dst)
        assert dst._version == version
    with pytest.raises(ValueError, match="dst requires grad"):
        call(src, dst.requires_grad_())


def test_a_lost_gradient_is_warned_of_at_the_callers_line(torch, gpu, call):
    src, dst = torch.ones(8, device=gpu, requires_grad=True), torch.zeros(8, device=gpu)
    for _ in ("cold", "warm"):
        with warnings.catch_warnings(action="error"), torch.no_grad():
            call(src, dst)
        with pytest.warns(UserWarning, match=r"src requires grad.*torch\.contiguous") as caught:
            call(src, dst)
        assert caught[0].filename == __file__


def test_a_scalars_lost_gradient_is_warned_of(torch, gpu):
    src, dst, scale = (torch.ones(n, device=gpu) for n in (8, 8, 1))
    with pytest.warns(UserWarning, match="a scalar requires grad"):
        copy(src, dst, fn=lambda x, s: x * s, scalars=[scale.requires_grad_()])


def test_tangents(torch, gpu, call):
    forward_ad, plain = torch.autograd.forward_ad, torch.ones(8, device=gpu)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(plain.clone(), plain.clone())
        with pytest.warns(UserWarning, match="src has a tangent"):
            call(dual, plain)
        with pytest.raises(ValueError, match="dst has a tangent"):
            call(plain, dual)


def test_inference_mode(torch, gpu, call):
    with torch.inference_mode():
        src, dst = torch.rand(8, device=gpu), torch.zeros(8, device=gpu)
        for _ in ("cold", "warm"):
            call(src, dst)
    assert torch.equal(src, dst)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("tracer", ["make_fx", "pre_dispatch", "fake", "jit", "export"])
def test_a_trace_is_refused(torch, gpu, call, tracer):
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    class Copies(torch.nn.Module):
        def forward(self, x):
            call(x, out := torch.empty_like(x))
            return out

    x = torch.rand(8, device=gpu)
    with FlopCounterMode(display=False):  # a mode that records no graph does no harm
        assert torch.equal(Copies()(x), x)
    with pytest.raises(RuntimeError, match="a trace cannot record"):
        {
            "make_fx": lambda: make_fx(Copies())(x),
            "pre_dispatch": lambda: make_fx(Copies(), pre_dispatch=True)(x),
            "fake": lambda: make_fx(Copies(), tracing_mode="symbolic")(x),
            "jit": lambda: torch.jit.trace(Copies(), x),
            "export": lambda: torch.export.export(Copies(), (x,), strict=False),
        }[tracer]()


def test_torch_compile_breaks_its_graph_round_a_copy(torch, gpu, call):
    def function(x):
        out, again = torch.empty_like(x), torch.empty(4, 2, device=gpu)
        call(x + 1, out)
        copy(out.view(2, 4).T, again, fn=lambda x: x * 2)
        prepare(again.T, out.view(2, 4))(again.T, out.view(2, 4))
        return out - 3

    graphs, x = [], torch.rand(8, device=gpu)
    torch.compiler.reset()
    compiled = torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph)
    for _ in range(2):
        assert torch.equal(compiled(x), (x + 1) * 2 - 3)
    assert len(graphs) <= 5


def test_tensors_without_their_memory(torch, gpu, call):
    class Wrapper(torch.Tensor):
        def __new__(cls, offset):
            return cls._make_wrapper_subclass(cls, (8,), (1,), offset, device=gpu)

        @classmethod
        def __torch_dispatch__(cls, *_):
            raise NotImplementedError

    def resized(start, size):
        flat = torch.ones(1024, device=gpu)
        part = flat[start : start + 8]
        flat.untyped_storage().resize_(size)
        return part

    sound = torch.ones(8, device=gpu)
    for tensor in (resized(0, 0), resized(256, 0), resized(256, 1028), Wrapper(0), Wrapper(256)):
        for arrays in ((tensor, sound), (sound, tensor)):
            with pytest.raises(ValueError, match="no memory"):
                call(*arrays)


def test_tensors_that_are_not_strided_memory(torch, gpu, call):
    x, dst = torch.ones(2, 8, device=gpu), torch.ones(8, device=gpu)
    for attempt in (
        lambda: call(x[0].to_sparse(), dst),
        lambda: torch.vmap(lambda row: call(row, dst) or row)(x),
        lambda: torch.func.grad(lambda row: call(row, dst) or row.sum())(x[0]),
    ):
        with pytest.raises(ValueError, match="no strided block"):
            attempt()
    with pytest.raises(ValueError, match="lazy negation"):
        call(x[0]._neg_view(), dst)


def test_a_shortcut_tells_real_tensors_apart(torch, gpu):
    base = torch.arange(64.0, device=gpu)
    square = base[:16].view(4, 4)
    sources = [square, square.T, base[1:17].view(4, 4), base[:4].expand(4, 4), square.int()]
    for src in sources * 2:
        for dst in (torch.zeros(4, 4, device=gpu), torch.zeros(4, 4, device=gpu).half().T):
            copy(src, dst)
            assert dst.tolist() == src.tolist()
