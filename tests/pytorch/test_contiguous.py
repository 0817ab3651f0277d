"""`contiguous` and `rearrange`, against PyTorch and einops."""

import random
import warnings

import numpy as np
import pytest
from support.gpu import needs_gpu

from tensor_layouts.dtypes import as_dtype
from tensor_layouts.kernels.numerics import elementwise

pytestmark = pytest.mark.torch


def random_view(torch, seed, device, dtype=None):
    """A leaf, and a function from it to a permuted, sliced and perhaps broadcast view."""
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 5]) for _ in range(rng.choice([2, 3, 4, 4, 5]))]
    axes = rng.sample(range(len(shape)), len(shape))
    cut = tuple(slice(rng.randrange(n), None, rng.choice([1, 2])) for n in shape[:1])
    wide = rng.choice([1, 3])

    def view(leaf):
        part = leaf[cut].permute(axes)
        return part.expand([wide if n == 1 else n for n in part.shape])

    return torch.randn(shape, device=device, dtype=dtype), view


def same(a, b):
    return (a.dtype, a.shape, a.stride()) == (b.dtype, b.shape, b.stride()) and a.equal(b)


def test_values_and_strides_are_pytorchs(torch, tl, gpu, launches):
    for seed in range(24):
        leaf, view = random_view(torch, seed, gpu)
        x = view(leaf)
        last = {4: [torch.channels_last], 5: [torch.channels_last_3d]}.get(x.ndim, [])
        for form in (torch.contiguous_format, *last):
            ours, theirs = tl.contiguous(x, memory_format=form), x.contiguous(memory_format=form)
            assert same(ours, theirs)
            assert (ours is x) == (theirs is x)
            for dtype in (torch.bfloat16, torch.int8):
                cast = tl.contiguous(x, dtype=dtype, memory_format=form)
                assert same(cast, x.to(dtype, memory_format=form))
    assert len(launches) > 30


def test_what_is_not_ours_is_left_to_pytorch(torch, tl, gpu, launches):
    x = torch.randn(3, 4, device=gpu, dtype=torch.complex64)
    for odd in (x.T.conj(), x.real._neg_view(), x[:0].T, x[0, 0]):
        assert same(tl.contiguous(odd), odd.contiguous())
    meta = tl.contiguous(x.real.to("meta").T, dtype=torch.half)
    assert (meta.is_meta, meta.stride(), meta.dtype) == (True, (3, 1), torch.half)
    with pytest.raises(RuntimeError, match="rank 4"):
        tl.contiguous(x.T, memory_format=torch.channels_last)
    with pytest.raises(TypeError, match="must be a tensor"):
        tl.contiguous(np.ones(3))
    assert launches == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_a_remembered_copy_is_not_taken_for_one_that_only_looks_alike(torch, tl, gpu, launches):
    from torch.fx.experimental.proxy_tensor import make_fx

    x, other = torch.randn(2, 4, 4, device=gpu).mT
    for warm in (x, x._neg_view(), x.T, x.half(), x.as_strided((2, 8), (1, 2)), other):
        assert same(tl.contiguous(warm), warm.contiguous())
    assert len(tl.eager._copiers[16, None, torch.contiguous_format]) == 3
    launches.clear()
    for traced in (
        make_fx(lambda x: tl.contiguous(x))(x),
        make_fx(lambda x: tl.contiguous(x), pre_dispatch=True)(x),
        torch.jit.trace(lambda x: tl.contiguous(x), x, check_trace=False),
    ):
        assert same(traced(other), other.contiguous())
    assert torch.func.jvp(tl.contiguous, (x,), (other,))[1].equal(other)
    assert torch.vmap(tl.contiguous)(torch.stack([x.T, other.T]).mT)[1].equal(other)
    with torch.autograd.forward_ad.dual_level():
        dual = tl.contiguous(torch.autograd.forward_ad.make_dual(x, other))
        assert torch.autograd.forward_ad.unpack_dual(dual).tangent.equal(other)
    assert launches == []
    assert tl.contiguous(x.requires_grad_()).requires_grad
    assert torch.func.grad(lambda w: (w * tl.contiguous(x)).sum())(other).equal(x)
    with torch.no_grad():
        assert not tl.contiguous(x).requires_grad
    with torch.inference_mode():
        assert tl.contiguous(other).is_inference()


def test_a_tensor_on_another_gpu_than_the_current_one(torch, tl, gpu, monkeypatch):
    x = torch.randn(3, 4, device=gpu).T
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: 1)
    monkeypatch.delattr(torch._C._dynamo.guards, "_empty_strided_cuda")
    assert same(tl.contiguous(x, dtype=torch.half), x.half().contiguous())


def test_small_tensors_are_left_to_pytorch(torch, tl, gpu, launches, monkeypatch):
    monkeypatch.setattr(tl.eager, "FEWEST_ELEMENTS", 12)
    monkeypatch.setattr(tl.eager, "_FEWEST_ELEMENTS_WITH_GRAD", 15)
    for columns, grad, ours in [(3, False, 0), (4, False, 1), (4, True, 0), (5, True, 1)]:
        launches.clear()
        tl.contiguous(torch.ones(3, columns, device=gpu, requires_grad=grad).T)
        assert len(launches) == ours


def test_every_cast_that_we_take_on_rounds_as_pytorchs(torch, tl):
    for src, dst in tl.eager.CASTS:
        function = elementwise(as_dtype(src), as_dtype(dst))
        if src == dst:
            assert function.is_identity
            continue
        bits = np.arange(2 if src == torch.bool else 1 << min(8 * src.itemsize, 16), dtype="u8")
        if src.itemsize > 2:  # each leading pattern, and after it ties and their neighbours
            tail = 8 * src.itemsize - 16
            tails = [(1 << k) + d for k in (12, 15, 28) for d in (-1, 0, 1) if k < tail]
            bits = (bits[:, None] << tail | np.array([0, *tails], "u8")).ravel()
        bits = bits.astype(f"u{src.itemsize}")
        theirs = torch.from_numpy(bits).view(src).to(dst)
        ours = torch.from_numpy(function.evaluate(bits)).view(dst)
        equal = (ours == theirs) & (ours.signbit() == theirs.signbit())
        assert (equal | ours.isnan() & theirs.isnan()).all(), (src, dst)


@pytest.mark.parametrize("seed", range(6))
def test_gradients_to_the_second_order(torch, tl, gpu, seed):
    leaf, view = random_view(torch, seed, gpu)
    results = []
    for dense in (lambda x: tl.contiguous(x, dtype=torch.half), lambda x: x.half().contiguous()):
        x = leaf.clone().requires_grad_()
        (first,) = torch.autograd.grad((dense(view(x)) ** 3).sum(), x, create_graph=True)
        results.append((first, *torch.autograd.grad(first.sin().sum(), x)))
    torch.testing.assert_close(*results, rtol=1e-2, atol=1e-2)


def test_backward_is_our_copy_to_the_inputs_order(torch, tl, gpu, launches):
    x = torch.randn(3, 4, 5, device=gpu, requires_grad=True)
    y = tl.contiguous(x.permute(2, 0, 1), dtype=torch.bfloat16)
    (grad,) = torch.autograd.grad(y, x, weights := torch.randn_like(y))
    assert len(launches) == 2
    assert same(grad, weights.permute(1, 2, 0).float().contiguous())


def test_gradcheck_in_every_mode(torch, tl, gpu):
    x = torch.randn(2, 1, 3, device=gpu, dtype=torch.double, requires_grad=True)

    def function(x):
        return tl.contiguous(x.expand(2, 2, 3).permute(2, 0, 1)).sin()

    assert torch.autograd.gradcheck(function, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, x, check_batched_grad=True)


@pytest.mark.parametrize("seed", [1, 5])
def test_opcheck(torch, tl, seed):
    leaf, view = random_view(torch, seed, "cuda" if torch.cuda.is_available() else "cpu")
    x = view(leaf).requires_grad_()
    order = list(range(x.ndim))[::-1]
    torch.library.opcheck(torch.ops.tensor_layouts.relayout.default, (x, torch.half, order))


def test_the_operator_launches_our_kernel(torch, tl, gpu, launches):
    x = torch.randn(3, 4, 5, device=gpu, requires_grad=True)
    y = torch.ops.tensor_layouts.relayout(x, torch.half, [2, 0, 1])
    assert (y.stride(), y.equal(x.half())) == ((4, 1, 12), True)
    y.backward(y.detach())
    assert len(launches) == 2
    assert same(x.grad, x.detach().half().float())


@pytest.fixture
def model(torch, tl):
    class Model(torch.nn.Module):
        def forward(self, x):
            heads = tl.rearrange(x.sin(), "b ... (h d) -> (b h) d ...", h=2)
            return tl.contiguous(heads.transpose(1, 2), dtype=torch.double) * 2

        def reference(self, x):
            return x.sin().unflatten(2, (2, -1)).transpose(1, 2).flatten(0, 1).double() * 2

    return Model()


def operators_in(graph):
    return sum("relayout" in str(node.target) for node in graph.nodes)


def test_one_graph_serves_all_shapes(torch, model, device):
    from torch._dynamo.testing import CompileCounterWithBackend

    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for shape in [(3, 5, 8), (4, 7, 12), (9, 3, 10)]:
        x = torch.randn(shape, device=device, requires_grad=True)
        ours, theirs = compiled(x), model.reference(x)
        assert ours.is_contiguous()
        gradients = (torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs))
        torch.testing.assert_close(*zip((ours, theirs), gradients, strict=True))
    assert (backend.frame_count, operators_in(backend.graphs[0].graph)) == (1, 2)


@pytest.mark.parametrize("strict", [False, True])
def test_export(torch, model, device, strict, tmp_path):
    sizes = {"x": dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)}
    example = (torch.randn(3, 5, 8, device=device),)
    exported = torch.export.export(model, example, dynamic_shapes=sizes, strict=strict)
    torch.export.save(exported, tmp_path / "model.pt2")
    loaded, x = torch.export.load(tmp_path / "model.pt2"), torch.randn(4, 6, 8, device=device)
    assert operators_in(loaded.graph) == 2
    assert loaded.module()(x).equal(model.reference(x))


def test_an_exported_program_has_every_derivative(torch, model, device):
    x, tangent = torch.randn(2, 2, 5, 8, device=device)
    exported, forward_ad = torch.export.export(model, (x,)).module(), torch.autograd.forward_ad

    def derivatives(function):
        with forward_ad.dual_level():
            plain = forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))).tangent
        gradient = torch.func.grad(lambda x: function(x).square().sum())(x)
        return plain, gradient, torch.func.jvp(function, (x,), (tangent,))

    torch.testing.assert_close(derivatives(exported), derivatives(model.reference))


def test_a_compiler_keeps_whole_rows_and_sizes_that_depend_on_data(torch, tl, device):
    from torch._dynamo.testing import CompileCounterWithBackend

    def function(x, dense=tl.contiguous):
        return dense(x.transpose(0, 1)), dense(x[x[:, 0, 0] > 0].mT)

    backend, x = CompileCounterWithBackend("aot_eager"), torch.randn(9, 3, 4, device=device)
    ours = torch.compile(function, fullgraph=True, backend=backend)(x)
    assert all(map(same, ours, function(x, torch.Tensor.contiguous)))
    assert operators_in(backend.graphs[0].graph) == 0


def test_transforms(torch, tl, model, gpu):
    xs = torch.randn(3, 2, 5, 8, device=gpu)
    assert torch.vmap(model, 1)(xs).equal(torch.vmap(model.reference, 1)(xs))
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(transform(model)(xs[0]), transform(model.reference)(xs[0]))
    batched = torch.vmap(lambda x: torch.ops.tensor_layouts.relayout(x, torch.half, [2, 0, 1]), 1)
    assert batched(xs).equal(xs.movedim(1, 0).half())
    assert batched(xs)[0].stride() == (5, 1, 15)


def test_a_transform_inside_a_compiled_function(torch, model, device):
    x = torch.randn(2, 5, 8, device=device)
    ours, theirs = (torch.func.grad(lambda x, f=f: f(x).sum()) for f in (model, model.reference))
    torch.testing.assert_close(torch.compile(ours, fullgraph=True, backend="eager")(x), theirs(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_older_tracers_record_pytorchs_copy(torch, tl, model, gpu):
    from torch.fx.experimental.proxy_tensor import make_fx

    # A mark that names this class would stop pytest where there is no PyTorch.
    warnings.simplefilter("ignore", torch.jit.TracerWarning)
    x, other = torch.randn(2, 2, 5, 8, device=gpu)
    for traced in (make_fx(model)(x), torch.jit.trace(model, x)):
        assert traced(other).equal(model.reference(other))
    symbolic = torch.fx.symbolic_trace(lambda x: tl.contiguous(x.mT, dtype=torch.float))
    assert same(symbolic(x), x.mT.contiguous())


def test_autocast_and_inference_mode(torch, model, gpu, launches):
    x = torch.randn(2, 5, 8, device=gpu)
    for mode in (torch.autocast(gpu, torch.bfloat16), torch.inference_mode()):
        with mode:
            assert model(x).equal(model.reference(x))
    assert len(launches) == 4


@pytest.mark.parametrize(
    ("pattern", "shape", "lengths"),
    [
        ("b (h w) c -> b c h w", (2, 6, 5), {"h": 2}),
        ("b (h w) c -> b (c h) w", (2, 6, 5), {"w": 3}),
        ("b (h p) (w q) c -> (b h w) (p q) c", (2, 4, 6, 3), {"p": 2, "q": 3}),
        ("b ... c -> c (...) b", (2, 3, 4, 5), {}),
        ("b ... c -> ... (c b)", (2, 3, 4, 5), {}),
        ("b ... c -> (c ... b) 1", (2, 5), {}),
        ("a 1 b () -> () (b 1 a)", (2, 1, 3, 1), {}),
        ("a b c -> (b a) c", (1, 3, 4), {}),
        ("x pattern -> (pattern x)", (2, 3), {}),
    ],
)
def test_rearrange_means_what_einops_does(torch, tl, gpu, launches, pattern, shape, lengths):
    import einops

    dense = torch.randn(shape, device=gpu)
    reversed_axes = torch.randn(shape[::-1], device=gpu).permute(*range(len(shape))[::-1])
    for x in (dense, reversed_axes, dense[:1].expand(shape)):
        launches.clear()
        ours, theirs = (module.rearrange(x, pattern, **lengths) for module in (tl, einops))
        assert ours.shape == theirs.shape
        assert ours.equal(theirs)
        is_view = theirs.data_ptr() == x.data_ptr()
        assert (ours.data_ptr() == x.data_ptr(), len(launches)) == (is_view, 1 - is_view)
    stacked = tl.rearrange(list(dense), pattern, **lengths)
    assert stacked.equal(einops.rearrange(dense, pattern, **lengths))


@pytest.mark.parametrize(
    "pattern", ["a b -> a", "a b -> ((a b))", "a b -> (a b 2)", "a b", "(a c) b -> (a b c)"]
)
def test_rearrange_refuses_as_einops_does(torch, tl, gpu, pattern):
    import einops

    messages = set()
    for module in (tl, einops):
        with pytest.raises((einops.EinopsError, ValueError)) as caught:
            module.rearrange(torch.ones(2, 3, device=gpu), pattern)
        messages.add(str(caught.value))
    assert len(messages) == 1


@needs_gpu
def test_a_cuda_graph_of_forward_and_backward(torch, model, launches):
    x, other = (torch.randn(2, 5, 8, device="cuda", requires_grad=True) for _ in range(2))
    graphed = torch.cuda.make_graphed_callables(model.forward, (x,))
    launched = len(launches)
    outputs = graphed(other), model.reference(other)
    gradients = (torch.autograd.grad(y.square().sum(), other) for y in outputs)
    torch.testing.assert_close(*zip(outputs, gradients, strict=True))
    assert len(launches) == launched > 0


@needs_gpu
def test_inductor(torch, model, launches):
    x = torch.randn(3, 5, 8, device="cuda")
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    torch.testing.assert_close(compiled(x), model.reference(x))
    assert len(launches) == 2
