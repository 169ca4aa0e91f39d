"""hidet_vm.export against eager mode."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import hidet_vm
from hidet_vm import DimInfo, TensorInfo


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(8))
        self.register_buffer("table", torch.randn(16, 8), persistent=False)

    def forward(self, x, mask, gain=2):
        hidden = (x * self.scale + self.table[: x.size(1)]) * mask[..., None] * gain
        return {"hidden": hidden, "nothing": None, "same": x}


def inputs(batch, length):
    return {"x": torch.randn(batch, length, 8), "mask": torch.rand(batch, length) > 0.3}


def check(file, module, device="cpu"):
    model = hidet_vm.load(file)
    for shape in ((1, 1), (3, 16)):
        given = {name: tensor.to(device) for name, tensor in inputs(*shape).items()}
        expected = module(**given)
        del expected["nothing"]
        assert_close(model.run(given), expected)
    return model


def test_a_module_keeps_its_names_and_runs_with_no_python(device, hvm):
    module = Scorer().to(device)
    axes = {0: "batch", 1: "length"}
    example = tuple(tensor.to(device) for tensor in inputs(2, 5).values())
    target = "cpu" if device == "cpu" else None
    hidet_vm.export(
        module, (*example, 2), "m.hvm", dynamic_shapes=(axes, axes, None), target=target
    )
    model = check("m.hvm", module, device)
    assert model.inputs["x"] == TensorInfo("float32", ("batch", "length", 8))
    assert model.dims["length"] == DimInfo(1, 16, 5)

    given = inputs(4, 9)
    np.savez("inputs.npz", **{name: tensor.numpy() for name, tensor in given.items()})
    np.savez("expected.npz", hidden=module.cpu()(**given)["hidden"].numpy())
    hvm.call("verify", "m.hvm", "--input=inputs.npz", "--expect=expected.npz", status=0, PATH="")


def test_an_exported_program_and_its_file():
    module = Scorer()
    axes = {0: Dim("batch", max=64), 1: Dim("length", max=16)}
    program = torch.export.export(
        module, (), inputs(2, 5), dynamic_shapes={"x": axes, "mask": axes}
    )
    hidet_vm.export(program, "a.hvm", target="cpu")
    assert check("a.hvm", module).dims["x_0"] == DimInfo(1, 64, 2)
    torch.export.save(program, "m.pt2")
    hidet_vm.export("m.pt2", None, "b.hvm", target="cpu")
    assert check("b.hvm", module).dims["x_0"].max == 64


def test_branches_sizes_from_data_and_changed_inputs():
    class Odd(nn.Module):
        def forward(self, x):
            y = torch.cond(x.sum() > 0, lambda t: t + 1, lambda t: t - 1, (x,))
            x.mul_(2)
            return y[y > 0]

    hidet_vm.export(Odd(), torch.randn(4), "m.hvm", target="cpu")
    model = hidet_vm.load("m.hvm")
    for x in (torch.tensor([3.0, -2, 0, 1]), torch.tensor([3.0, -9, 0, 1]), -torch.ones(4)):
        assert_close(model(x.clone()), {"output_0": Odd()(x), "x_updated": x})


@pytest.mark.parametrize("words", [("mean", "mean"), ("x", "output_0")])
def test_constant_strings_take_no_names(words: tuple[str, str]) -> None:
    class Reduce(nn.Module):
        def forward(self, x: torch.Tensor, first: str, second: str) -> torch.Tensor:
            return x * len(first + second)

    x = torch.randn(4)
    hidet_vm.export(Reduce(), (x, *words), "m.hvm", target="cpu")
    assert_close(hidet_vm.load("m.hvm")(x=x), {"output_0": Reduce()(x, *words)})


class Join(nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return torch.cat([a, b])


def check_from_least_sizes(
    module: nn.Module, traced: tuple[int, int], shapes: object, least: dict[str, int]
) -> None:
    examples = tuple(map(torch.randn, traced))
    hidet_vm.export(module, examples, "m.hvm", dynamic_shapes=shapes, target="cpu")
    model = hidet_vm.load("m.hvm")
    assert {name: dim.min for name, dim in model.dims.items()} == least
    for given in (examples, tuple(map(torch.randn, least.values()))):
        assert_close(model(*given)["output_0"], module(*given))


@pytest.mark.parametrize(("stated", "least"), [(None, 1), (2, 2), (3, 3)])
def test_a_derived_dimension_starts_where_its_root_does(stated: int | None, least: int) -> None:
    d = Dim("d", min=stated, max=50)
    check_from_least_sizes(Join(), (4, 8), ({0: d}, {0: 2 * d}), {"d": least, "2*d": 2 * least})
    shapes = ({0: 2 * d}, {0: d + 1})
    check_from_least_sizes(Join(), (8, 5), shapes, {"2*d": 2 * least, "d + 1": least + 1})


def test_so_does_one_that_tracing_derives() -> None:
    class Twice(nn.Module):
        def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
            return a.repeat(2) + b

    check_from_least_sizes(Twice(), (4, 8), ({0: "n"}, {0: "m"}), {"n": 1, "m": 2})


def test_a_default_name_yields_to_the_users() -> None:
    shapes = ({0: "b_0"}, {0: Dim.DYNAMIC})
    check_from_least_sizes(Join(), (4, 7), shapes, {"b_0": 1, "b_0_1": 1})


def test_an_assumption_about_sizes_is_checked_by_the_file():
    class Parity(nn.Module):
        def forward(self, x):
            return x + 1 if x.size(0) % 2 else x - 1

    hidet_vm.export(Parity(), torch.ones(4), "m.hvm", dynamic_shapes=[{0: "n"}], target="cpu")
    model = hidet_vm.load("m.hvm")
    assert model(torch.ones(6))["output_0"].tolist() == [0] * 6
    with pytest.raises(hidet_vm.Error, match=r"traced for sizes where .*Mod\(n, 2\)"):
        model(torch.ones(5))


@pytest.mark.parametrize(
    ("module", "message"),
    [(nn.Dropout(), "random numbers\nIs the model in eval"), (nn.BatchNorm1d(8), "keeps no state")],
)
def test_a_model_in_training_is_refused(module, message, tmp_path):
    with pytest.raises(hidet_vm.Error, match=message):
        hidet_vm.export(module, torch.randn(4, 8), "m.hvm")
    assert not any(tmp_path.iterdir())


def test_bad_sources_are_errors(tmp_path):
    (tmp_path / "page.pt2").write_text("<html>")
    torch.save(Scorer().state_dict(), "weights.pt2")
    for source, output, message in (
        ("missing.pt2", "m.hvm", "no such file"),
        ("page.pt2", "m.hvm", "not what torch.export.save writes"),
        ("weights.pt2", "m.hvm", "not what torch.export.save writes"),
        ("page.pt2", "page.pt2", "is the source"),
        (Scorer(), "m.hvm", "needs example inputs"),
        (Scorer(), "nowhere/m.hvm", "folder does not exist"),
    ):
        with pytest.raises(hidet_vm.Error, match=message):
            hidet_vm.export(source, None, output)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_numbers_keep_their_digits_in_f64():
    def function(x):
        matrix, weight = x[0, 0], x[0, :, 0, 0].abs()
        return {
            "layer": F.layer_norm(F.leaky_relu(x, 0.1), [6], eps=0.3),
            "rms": F.rms_norm(x * 1e-9, [6]),
            "batch": F.batch_norm(x, weight, weight, eps=0.3),
            "attention": F.scaled_dot_product_attention(x, x, x),
            "activations": F.selu(x) + F.celu(x, 0.3) + F.softplus(x, 0.3) + F.hardsigmoid(x),
            "product": torch.addmv(matrix[0], matrix, matrix[1], alpha=0.3),
            "linear": F.interpolate(x, scale_factor=1.7, mode="bilinear"),
            "nearest": F.interpolate(x, scale_factor=1.7),
        }

    x = torch.randn(2, 4, 6, 6, dtype=torch.float64)
    hidet_vm.export(Calls(function), x, "m.hvm", target="cpu")
    assert_close(hidet_vm.load("m.hvm")(x), function(x), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: F.interpolate(x, (2, 3), mode="bicubic", antialias=True), "upsample_bicubic"),
        (lambda x: x + 1 / x.size(0), "aten.add"),
    ],
)
def test_a_number_that_would_lose_digits_in_f64_is_refused(function, cause):
    x = torch.randn(2, 4, 6, 6, dtype=torch.float64)
    with pytest.raises(hidet_vm.Error, match=f"{cause}.*f32"):
        hidet_vm.export(Calls(function), x, "m.hvm", dynamic_shapes={"x": {0: "n"}}, target="cpu")
