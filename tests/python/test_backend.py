"""torch.compile's backend against eager mode."""

import copy
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import hidet_vm
from hidet_vm import FallbackWarning


def compiled(model, **settings):
    return torch.compile(model, backend="hidet_vm", **settings)


class Affine(nn.Module):
    """One cheap kernel, which the tests share through the cache."""

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(8))
        self.register_buffer("shift", torch.randn(8))

    def forward(self, x):
        return x * self.scale + self.shift


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 32)
        self.qkv = nn.Linear(32, 96)
        self.eps = 1e-5

    def forward(self, ids):
        x = self.embedding(ids)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)
        q, k, v = (t.unflatten(-1, (2, 16)).transpose(1, 2) for t in self.qkv(x).split(32, dim=-1))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)


def test_dynamic_shapes_compile_once_into_a_file_that_runs_alone(device, builds, hvm):
    model = Block().to(device)
    fast = compiled(model, dynamic=True, options={"save_dir": "saved"})
    batches = [
        torch.randint(50, shape, device=device) for shape in ((3, 7), (2, 19), (5, 5), (3, 7))
    ]
    outputs = [fast(ids) for ids in batches]
    assert_close(outputs, [model(ids) for ids in batches])
    assert len(builds) == 1

    np.savez("inputs.npz", ids=batches[1].cpu().numpy())
    words = ("run", "saved/graph_0.hvm", "--input=inputs.npz", "--output=outputs.npz")
    hvm.call(*words, status=0, PATH="")
    saved = np.load("outputs.npz")["output_0"]
    np.testing.assert_array_equal(saved, outputs[1].cpu().numpy())


def test_outputs_have_eager_strides_and_aliases(device):
    def function(x):
        y = x + 1
        return y, y[1], x.t(), x.t() * 2

    x = torch.randn(3, 8, device=device)
    actual, expected = compiled(function)(x), function(x)
    assert_close(actual, expected, check_stride=True)
    assert actual[1].data_ptr() == actual[0][1].data_ptr()
    assert actual[2].data_ptr() == x.data_ptr()


def test_writes_go_through_every_kind_of_view(device):
    def function(x):
        torch.einsum("ij->ji", x)[0].add_(1)
        x.type_as(x).mul_(2)
        torch.atleast_1d(x, x)[0].sub_(3)
        return (x + 1).unfold(1, 2, 1)

    x = torch.randn(4, 4, device=device)
    same = x.clone()
    assert_close((compiled(function)(x), x), (function(same), same), check_stride=True)


def test_strided_and_misaligned_inputs(device):
    model = Affine().to(device)
    whole = torch.randn(64, device=device)
    for x in (whole.view(4, 16)[:, ::2], whole[1:33].view(4, 8), whole[:8].expand(4, 8)):
        assert_close(compiled(model, dynamic=False)(x), model(x))


@pytest.mark.filterwarnings("ignore:.*as_strided")  # Which is how inputs that overlap are traced.
@pytest.mark.parametrize("overlap", [False, True])
def test_inputs_and_buffers_change_in_place(device, builds, overlap):
    class Accumulator(Affine):
        def forward(self, x, y):
            x[:, :2].mul_(2)
            self.shift.add_(1)
            return y + self.shift

    eager = Accumulator().to(device)
    model = copy.deepcopy(eager)
    fast = compiled(model)
    x = torch.randn(4, 8, device=device)
    expected = x.clone()
    for _ in range(3):
        y, same = (x[1], expected[1]) if overlap else (x[1].clone(), x[1].clone())
        assert_close((fast(x, y), x), (eager(expected, same), expected))
    assert_close(model.shift, eager.shift)
    assert overlap or len(builds) == 1


def test_numbers_that_vary_compile_once(device, builds):
    def function(x, temperature, offset):
        return x / temperature + offset

    fast = compiled(function, dynamic=True)
    x = torch.randn(4, 8, device=device)
    for numbers in ((0.5, 7), (0.7, -3), (1.5, 2**33)):
        assert_close(fast(x, *numbers), function(x, *numbers))
    assert len(builds) == 1


def test_a_number_that_varies_may_be_beyond_f16(device):
    fast = compiled(lambda x, scale: x * scale, dynamic=True)
    x = torch.full((8,), 1e-3, dtype=torch.float16, device=device)
    for scale in (2.0, 1e5):
        assert_close(fast(x, scale), x * scale)


def test_graph_breaks(device, builds):
    def function(x):
        y = x * 2
        return y + 1 if y.sum() > 0 else y - 1

    for x in (torch.ones(8, device=device), -torch.ones(8, device=device)):
        assert_close(compiled(function)(x), function(x))
    assert len(builds) == 3


def test_only_what_cannot_be_compiled_runs_in_pytorch_and_is_reported_once(device, builds):
    def function(x):
        return torch.lgamma(x + 1) + torch.rand_like(x)

    fast = compiled(function)
    with pytest.warns(FallbackWarning) as caught:
        for size in (8, 8, 5):
            x = torch.ones(size, device=device) * 3
            torch.manual_seed(1)
            actual = fast(x)
            torch.manual_seed(1)
            assert_close(actual, function(x))
    first, second = [str(w.message) for w in caught if w.category is FallbackWarning]
    assert "lgamma" in first and "test_backend.py" in first and "no translation" in first
    assert "rand_like" in second and "random numbers" in second
    assert len(builds) == 4  # Before and after, for a fixed size and then for any.


def test_an_operator_that_the_compiler_refuses_is_cut_out(device, builds):
    def function(x):
        return torch.linalg.det(x + 1) + 1

    x = torch.randn(2, 5, 5, device=device)
    with pytest.warns(FallbackWarning, match="det.* runs in PyTorch"):
        assert_close(compiled(function)(x), function(x))
    assert len(builds) == 3


def test_sizes_that_depend_on_data(device):
    def function(x):
        return (x > 0).nonzero() + 1

    with pytest.warns(FallbackWarning, match="nonzero.*depends on the data"):
        for x in (torch.randn(8, device=device), -torch.ones(8, device=device)):
            assert_close(compiled(function, fullgraph=True)(x), function(x))


def test_gradients_are_never_dropped(device):
    model = Affine().to(device)
    fast = compiled(model)
    x = torch.randn(4, 8, device=device)
    assert not fast(x).requires_grad
    with torch.enable_grad(), pytest.warns(FallbackWarning, match="needs gradients"):
        fast(x).sum().backward()
    assert_close(model.scale.grad, x.sum(0))
    with torch.enable_grad():
        assert_close(compiled(model.requires_grad_(False))(x), model(x))


def test_threads_share_a_compiled_model(device):
    model = Affine().to(device).requires_grad_(False)
    fast = compiled(model)
    inputs = list(torch.randn(200, 4, 8, device=device))
    with torch.enable_grad():
        fast(inputs[0])
        with ThreadPoolExecutor(4) as pool:
            assert_close(list(pool.map(fast, inputs)), [model(x) for x in inputs])


@pytest.mark.parametrize("index", [4, -1])
def test_a_bad_index_raises_what_pytorch_raises(index):
    ids = torch.tensor([1, index])
    with pytest.raises(IndexError):
        compiled(nn.Sequential(nn.Embedding(4, 8)))(ids)
    with pytest.raises(RuntimeError, match="out of bounds"):
        compiled(lambda x: x.gather(0, ids))(torch.randn(4))


@pytest.mark.parametrize(
    "options", [{"dtyp": "f16"}, {"dtype": "half"}, {"search_space": 3}, {"freeze": "no"}]
)
def test_bad_options_are_errors(options):
    with pytest.raises(Exception, match=next(iter(options))):
        compiled(Affine(), options=options)(torch.randn(8))


def test_a_call_that_overflows_f16_gives_eager_modes_answer(device):
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.Tanh()).to(device)
    model[0].weight *= 1e3
    x = torch.randn(4, 64, device=device) * 1e3
    with pytest.warns(FallbackWarning, match="bf16"):
        assert_close(compiled(model, options={"dtype": "f16"})(x), model(x))


def test_dtype_narrows_inside_and_keeps_the_outputs_type(device):
    model = nn.Sequential(nn.Linear(64, 64)).to(device)
    x = torch.randn(4, 64, device=device)
    actual = compiled(model, options={"dtype": "f16"})(x)
    assert actual.dtype == torch.float32
    assert 1e-5 < (actual - model(x)).norm() / model(x).norm() < 2e-3


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
class TestOnTheGpu:
    def test_a_call_is_ordered_on_the_current_stream(self):
        model = Affine().cuda()
        fast = compiled(model)
        x = torch.zeros(4, 8, device="cuda")
        for number, stream in enumerate([torch.cuda.default_stream(), torch.cuda.Stream()] * 4):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(10_000_000)
                assert_close(fast(x.fill_(number)).clone(), model(x))

    @pytest.mark.parametrize("index", [4, -1])
    def test_a_bad_index_gives_nan_and_is_raised_by_the_next_call(self, index):
        fast = compiled(nn.Sequential(nn.Embedding(4, 8)).cuda())
        good, bad = torch.tensor([[1, 2], [1, index]], device="cuda")
        assert fast(bad).isnan().all(1).tolist() == [False, True]
        torch.cuda.synchronize()
        with pytest.raises(hidet_vm.Error, match="earlier run"):
            fast(good)

    def test_pytorch_can_capture_a_call(self):
        model = Affine().cuda()
        fast = compiled(model)
        x = torch.randn(4, 8, device="cuda")
        fast(x), model(x)
        graph = torch.cuda.CUDAGraph()
        with warnings.catch_warnings(), torch.cuda.graph(graph):
            warnings.simplefilter("ignore", FallbackWarning)
            y = fast(x)
        x.normal_()
        graph.replay()
        assert_close(y, model(x))
