"""After any change of a weight, the backend's next call gives eager mode's answer."""

import gc
import multiprocessing
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import hidet_vm
from hidet_vm._torch.checksums import Checksums
from hidet_vm._torch.part import Part


def compiled(model, **options):
    return torch.compile(model, backend="hidet_vm", options=options)


def layer_norm():
    """Its weights are inputs."""
    norm = nn.LayerNorm((8, 8))
    norm.weight.normal_()
    return nn.Sequential(norm)


def convolution():
    """Its weights are folded."""
    return nn.Sequential(nn.Conv1d(8, 8, 1), nn.BatchNorm1d(8)).eval()


def sample(device):
    return torch.randn(2, 8, 8, device=device)


def replace_twice(model):
    """The second tensor tends to get the address of the original."""
    for _ in range(2):
        model[0].weight.data = torch.randn_like(model[0].weight)


def fused_step(model):
    model[0].weight.grad = torch.ones_like(model[0].weight)
    torch.optim.SGD([model[0].weight], lr=0.1, fused=True).step()


def merge_adapter(model):
    model[0].weight.data += torch.randn_like(model[0].weight)


def swap_two(model):
    flat = model[0].weight.data.view(-1)
    flat[[0, 8]] = flat[[8, 0]]


SEEN_BY_AUTOGRAD = (
    lambda model: model[0].weight.add_(0.1),
    lambda model: model.load_state_dict({k: v + 1 for k, v in model.state_dict().items()}),
    lambda model: setattr(model[0], "weight", nn.Parameter(torch.randn_like(model[0].weight))),
    replace_twice,
)
UNSEEN_BY_AUTOGRAD = (
    merge_adapter,
    swap_two,
    fused_step,
    lambda model: torch.from_dlpack(model[0].bias.detach())[-1:].add_(1),
)


@pytest.mark.parametrize("make", [layer_norm, convolution])
def test_every_change_is_followed(device, builds, make):
    model, x = make().to(device), sample(device)
    fast = compiled(model)
    changes = (lambda _: None, *SEEN_BY_AUTOGRAD, *UNSEEN_BY_AUTOGRAD)
    for count, change in enumerate(changes, 1):
        change(model)
        for _ in range(3):
            assert_close(fast(x), model(x))
        assert len(builds) == (1 if make is layer_norm else count)


def test_a_saved_file_keeps_a_weight_that_changes_at_every_call(device):
    model, x = layer_norm().to(device), sample(device)
    fast = compiled(model, save_dir="saved")
    for _ in range(5):
        merge_adapter(model)
        fast(x)
    assert_close(hidet_vm.load("saved/graph_0.hvm")(x)["output_0"], model(x))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_during_a_build_builds_for_itself(monkeypatch):
    model, x = layer_norm(), sample("cpu")
    fast, real, children = compiled(model), hidet_vm._compile.compile, []

    def fork_first(*args, **options):
        monkeypatch.setattr(hidet_vm._compile, "compile", real)
        child = multiprocessing.get_context("fork").Process(target=part.pop(), args=part.pop())
        child.start()
        children.append(child)
        real(*args, **options)

    part, run = [], Part.run
    monkeypatch.setattr(hidet_vm._compile, "compile", fork_first)
    monkeypatch.setattr(Part, "run", lambda *args: part.extend([args, run]) or run(*args))
    fast(x)
    children[0].join(120)
    children[0].kill()
    assert children[0].exitcode == 0


def test_a_saved_file_holds_the_latest_weights(device):
    model, x = layer_norm().to(device), sample(device)
    fast = compiled(model, save_dir="saved")
    for change in (merge_adapter, merge_adapter, replace_twice):
        change(model)
        assert_close([fast(x), fast(x)], [model(x)] * 2)
    (file,) = Path("saved").iterdir()
    assert_close(hidet_vm.load(file)(x)["output_0"], model(x))


@pytest.mark.parametrize("options", [{"dtype": "f16"}, {"quantize": "int8"}])
def test_narrowed_weights_are_followed(device, options):
    model, x = nn.Sequential(nn.Linear(64, 64)).to(device), torch.randn(4, 64, device=device)
    fast = compiled(model, **options)
    for _ in range(2):
        assert 1e-5 < (fast(x) - model(x)).norm() / model(x).norm() < 1e-2
        merge_adapter(model)


def test_frozen_weights_follow_what_autograd_sees(device, builds):
    model, x = layer_norm().to(device), sample(device)
    fast = compiled(model, freeze=True)
    for count, change in enumerate((lambda _: None, *SEEN_BY_AUTOGRAD), 1):
        change(model)
        assert_close([fast(x), fast(x)], [model(x)] * 2)
        assert len(builds) == count
    before = model(x)
    merge_adapter(model)
    assert_close(fast(x), before)


@pytest.mark.parametrize("make", [layer_norm, convolution])
def test_a_new_view_of_the_same_bytes_is_followed(device, make):
    model, x = make().to(device), sample(device)
    fast = compiled(model)
    for _ in range(2):
        assert_close([fast(x), fast(x)], [model(x)] * 2)
        model[0].weight.data = model[0].weight.data.transpose(0, 1)


def test_a_new_type_is_followed(device):
    model, ids = nn.Sequential(nn.Embedding(4, 8)).to(device), torch.arange(4, device=device)
    fast = compiled(model)
    for dtype in (torch.float32, torch.float16):
        model.to(dtype)
        assert_close([fast(ids), fast(ids)], [model(ids)] * 2)


def test_training_a_batch_norm_is_followed(device):
    model, x = convolution().to(device), sample(device)
    fast, norm = compiled(model), model[1]
    for _ in range(2):
        assert_close(fast(x), model(x))
        F.batch_norm(x + 5, norm.running_mean, norm.running_var, training=True)


def test_a_weight_that_changes_at_every_call_becomes_an_input(device, builds):
    model, x = convolution().to(device), sample(device)
    fast = compiled(model)
    for _ in range(10):
        model[1].bias.data += 1
        assert_close(fast(x), model(x))
    assert len(builds) == 4


@pytest.mark.parametrize("make", [layer_norm, convolution])
def test_weights_made_in_inference_mode_are_followed(device, make):
    with torch.inference_mode():
        model, x = make().to(device), sample(device)
        for _ in range(2):
            model[0].weight.add_(0.1)
            assert_close(compiled(model)(x), model(x))


@pytest.mark.parametrize(("make", "made", "kept"), [(layer_norm, 1, 1), (convolution, 3, 2)])
def test_modules_that_share_a_graph(device, builds, make, made, kept):
    def loaded():
        gc.collect()
        models = (each for each in gc.get_objects() if type(each) is hidet_vm.Model)
        return weakref.WeakSet(each for each in models if "output_0" in each.outputs)

    earlier = loaded()
    models, x = [make().to(device) for _ in range(3)], sample(device)
    assert_close([compiled(m)(x) for m in models * 3], [m(x) for m in models * 3])
    assert len(builds) == made
    models.pop()
    assert len(loaded() - earlier) == kept


def test_checksums_cover_each_byte_and_no_other(device):
    memory = torch.zeros(400_000, dtype=torch.uint8, device=device)
    spans = [(1, 1), (3, 8), (17, 63), (64, 96), (101, 399_990)]
    tensors = [memory[start:end] for start, end in spans]
    checksums = Checksums(tensors)
    far = torch.randint(101, 399_950, (50,)).tolist()
    for place in (*range(130), *range(131_150, 131_200), *far, *range(399_950, 400_000)):
        memory[place] ^= 0x80
        checksums.begin()
        owners = [index for index, (start, end) in enumerate(spans) if start <= place < end]
        assert checksums.changed(tensors) == owners
        memory[place] ^= 0x80


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_change_that_is_still_queued_is_followed():
    model, x = convolution().cuda(), sample("cuda")
    fast = compiled(model)
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        fast(x), fast(x), torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(100_000_000)
            merge_adapter(model)
            assert_close(fast(x), model(x))
        torch.cuda.synchronize()
