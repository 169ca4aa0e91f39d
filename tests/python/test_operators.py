"""The operators whose translation we replace, against eager mode. Each group is one graph."""

import math
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from command_line import ROOT
from hidet_vm import FallbackWarning


def assignments(x, special):
    y = x.clone()
    y[:, 0] = 1
    y[1:3] = x[0]
    y[..., 4:] = x[:, :1].half()
    return y, sum(x.unbind(0)), x.chunk(4, 1)[2] + x.split([1, 5], 1)[0]


def reductions(x, special):
    whole = (x * 9).long()
    return whole.mean(1, dtype=torch.float32), x.amax(), x.argmin(keepdim=True), special.max()


def extremes(x, special):
    tiny, huge = x * 1e-8, x * 200
    return (
        (tiny.log1p() + tiny.expm1()) * 1e8,
        torch.logaddexp(huge, huge.flip(0)) + F.logsigmoid(huge),
        (x.half() * 1e-8, (x * 1e-3).half() * 1e5),
        torch.atan2(special[:, None], special) + special.sign(),
        torch.where((x > 0) + (x > 1), 1, 2.5),
    )


def accumulations(x, special):
    large, unset = (x.abs() * 2e4).clamp(max=6e4).half(), special[-1:].expand(1, 4, 4)
    return (
        large.sum(dtype=torch.float32),
        (x > 0).to(torch.uint8).mul(200).cumsum(1),
        torch.baddbmm(unset, x[None], x.T[None], beta=0, alpha=0.5),
        F.cross_entropy(x, x.argmax(1), label_smoothing=0.2),
    )


def edges(x, special):
    powers = 2 ** torch.arange(40, device=x.device)
    return (
        powers.log2().floor(),
        torch.arange(0, 0.3, 0.1, device=x.device),
        torch.stack([special.logit(0.1), special.heaviside(x[0, 0])]),
        special.isclose(special[:, None]),
        (special.xlogy(special[:, None]), special.xlogy(2), torch.xlogy(0, special)),
        (x[:0].mean(), x[:0].mean(0), x[:0].mean(1), *torch.var_mean(x[:0], 0), x[:1].std(0)),
    )


def attention(x, special):
    heads = x.view(1, 4, 3, 2).repeat(1, 1, 1, 8)
    shared = heads[:, :2]
    return (
        F.scaled_dot_product_attention(heads[0, :, :2], heads[0], heads[0], is_causal=True),
        F.scaled_dot_product_attention(heads, shared, shared, x[:3, :1] > 0, enable_gqa=True),
    )


@pytest.mark.parametrize(
    "function", [assignments, reductions, extremes, accumulations, edges, attention]
)
def test_it_matches(function, device):
    x = torch.randn(4, 6, device=device)
    special = torch.tensor([1, -2, 0, -0.0, math.inf, -math.inf, math.nan], device=device)
    actual = torch.compile(function, backend="hidet_vm", fullgraph=True)(x, special)
    assert_close(actual, function(x, special), equal_nan=True)


@pytest.mark.parametrize("norm", [torch.nn.BatchNorm1d, torch.nn.InstanceNorm1d])
def test_a_norm_in_training_uses_and_records_the_batchs_statistics(device, norm):
    eager, model = (norm(4, track_running_stats=True).to(device) for _ in range(2))
    x = torch.randn(2, 4, 6, device=device) + 3
    assert_close(torch.compile(torch.nn.Sequential(model), backend="hidet_vm")(x), eager(x))
    assert_close(model.state_dict(), eager.state_dict())


def test_division_and_tails_are_exact(device):
    def function(x, whole):
        big = whole * (2**40 + 1)
        quotients = big // 3, big.div(-3, rounding_mode="trunc"), big % -7
        return (
            torch.stack([x // 0.1, x % 0.1, 7 % x, x.erfc()]),
            x.signbit(),
            torch.stack(quotients),
        )

    x = torch.tensor([7, -7, 5, 1, 1.5, 9, 0.3, -0.0], device=device)
    inputs = x, torch.arange(-4, 4, device=device)
    actual = torch.compile(function, backend="hidet_vm", fullgraph=True)(*inputs)
    assert_close(actual[0], function(*inputs)[0], rtol=1e-5, atol=0, equal_nan=True)
    assert_close(actual[1:], function(*inputs)[1:], rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_interpolation_by_any_scale(device, mode):
    def function(x):
        settings = [{"scale_factor": scale} for scale in (1.05, 2.1, 0.7, 2)] + [{"size": (82, 7)}]
        if mode != "nearest":
            settings += [{"scale_factor": 1.3, key: True} for key in ("align_corners", "antialias")]
        return [F.interpolate(x, mode=mode, **each) for each in settings]

    x = torch.randn(1, 2, 20, 30, device=device)
    actual = torch.compile(function, backend="hidet_vm", fullgraph=True)(x)
    assert_close(actual, function(x), rtol=0, atol=1e-4)


def test_interpolation_of_sizes_that_vary(device, builds):
    def function(x):
        aligned = F.interpolate(x, scale_factor=1.5, mode="linear", align_corners=True)
        return aligned, F.interpolate(x, scale_factor=3), F.interpolate(x, size=x.size(2) + 3)

    fast = torch.compile(function, backend="hidet_vm", dynamic=True)
    for length in (7, 38):
        x = torch.randn(2, 3, length, device=device)
        assert_close(fast(x), function(x), rtol=0, atol=1e-4)
    assert len(builds) == 1


@pytest.mark.parametrize(("mode", "scale"), [("bilinear", (1.05, 1.5)), ("nearest", 2.1)])
def test_a_scale_that_some_eager_kernels_ignore_is_left_to_them(device, mode, scale):
    def function(x):
        return F.interpolate(x, scale_factor=scale, mode=mode)

    x = torch.randn(1, 2, 8, 8, device=device)
    with pytest.warns(FallbackWarning, match="kernels differ"):
        assert_close(torch.compile(function, backend="hidet_vm")(x), function(x))


def test_windows(device):
    def function(x):
        kinds = (torch.hann_window, torch.hamming_window, torch.blackman_window)
        options = ((7,), (7, False), (1,), (1, False), (2, False))
        return x * torch.cat([kind(*each, device=x.device) for kind in kinds for each in options])

    x = torch.tensor(2.0, device=device)
    assert_close(torch.compile(function, backend="hidet_vm")(x), function(x))


def test_numbers_keep_their_digits_in_f64(device):
    def function(x):
        filled = x.masked_fill(x < 0, 0.7).clamp(max=0.9)
        return torch.stack(
            [x * 1e-60, x + 0.1, torch.full_like(x, 0.3), filled, x.add(x, alpha=0.2)]
        )

    x = torch.linspace(-1, 1, 8, dtype=torch.float64, device=device)
    assert_close(torch.compile(function, backend="hidet_vm")(x), function(x), rtol=1e-14, atol=0)


def test_what_onnx_would_round_in_f64_is_left_to_pytorch(device):
    def function(x):
        return F.interpolate(x.expand(1, 1, 2, 7), (2, 3), mode="bilinear", antialias=True) * 0.1

    x = torch.linspace(-1, 2, 7, dtype=torch.float64, device=device)
    with pytest.warns(FallbackWarning, match="f32"):
        actual = torch.compile(function, backend="hidet_vm")(x)
    assert_close(actual, function(x), rtol=1e-14, atol=0)


@pytest.mark.filterwarnings("ignore:.*digits of f32")
def test_floats_made_from_sizes_keep_their_digits_in_f64(device):
    def function(x):
        return torch.stack([x * x.size(0) ** -0.5, x + 1 / x.size(0), x.clamp(max=x.size(0) / 9)])

    x = torch.linspace(-1, 2, 7, dtype=torch.float64, device=device)
    actual = torch.compile(function, backend="hidet_vm", dynamic=True)(x)
    assert_close(actual, function(x), rtol=1e-14, atol=0)


def test_an_argument_with_no_translation_is_left_to_pytorch():
    def function(x, index):
        pooled = F.avg_pool2d(x[None], 2, divisor_override=3)
        return pooled, x.scatter_reduce(0, index, x, "mean")

    inputs = torch.randn(4, 6), torch.randint(4, (4, 6))
    with pytest.warns(FallbackWarning, match="divisor_override|mean"):
        assert_close(torch.compile(function, backend="hidet_vm")(*inputs), function(*inputs))


def test_a_result_of_another_type_than_pytorch_traced_is_not_misread():
    @torch.library.custom_op("tests::mislabelled", mutates_args=())
    def mislabelled(x: torch.Tensor) -> torch.Tensor:
        return x < 0

    mislabelled.register_fake(torch.empty_like)

    def function(x):
        return mislabelled(x) * x + 1

    x = torch.randn(4, 6)
    with pytest.warns(FallbackWarning):
        assert_close(torch.compile(function, backend="hidet_vm")(x), function(x))


def test_some_of_pytorchs_own_samples(device):
    """In a process of its own, since importing them freezes PyTorch's settings."""
    names = r"^(div\.floor_rounding|erfc|copysign|amax|index_put|roll)$"
    command = ["-m", "bench.accuracy.check_operators", names, f"--device={device}", "--samples=3"]
    done = subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, text=True)
    summary = "0 of 6 operators differ; 0 ran partly in PyTorch\n"
    assert (done.returncode, done.stdout) == (0, summary), done.stderr
