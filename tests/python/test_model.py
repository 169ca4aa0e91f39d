"""Compiling, loading and running."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.testing import assert_close

import hidet_vm
from command_line import write_model
from hidet_vm import DimInfo, Error, TensorInfo, _dlpack

AFFINE = """
affine (float[rows, 3] x, int32 count) => (float[rows, 3] twice, int32 next)
<int32 one = {1}> {
    twice = Add(x, x)
    next = Add(count, one)
}
"""
LOOP = """
g (int64 trips, float[2] x) => (float[2] y) <bool go = {1}> {
    y = Loop(trips, go, x)
    <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] z) {
        d = Identity(c)
        z = Neg(a)
    }>
}
"""


def build(folder, graph, device="cpu", **options):
    source = write_model(folder / "model.onnx", graph)
    hidet_vm.compile(source, folder / "m.hvm", target="cpu" if device == "cpu" else None, **options)
    return hidet_vm.load(folder / "m.hvm", device=device, threads=2)


@pytest.fixture(scope="module")
def affine(tmp_path_factory, device):
    return build(tmp_path_factory.mktemp("affine"), AFFINE, device, dims={"rows": (0, 8, 4)})


def test_the_signature(affine):
    rows = TensorInfo("float32", ("rows", 3))
    assert affine.inputs == {"x": rows, "count": TensorInfo("int32", ())}
    assert list(affine.outputs) == ["twice", "next"]
    assert affine.dims == {"rows": DimInfo(0, 8, 4)}
    assert affine.kind == "tensors"


def test_memory_is_foreseen_capped_warmed_up_and_trimmed(tmp_path, device):
    shapes = {"x": (8, 3), "count": ()}
    needed = build(tmp_path, AFFINE, device).needed_bytes(shapes)
    assert needed == 8 * 3 * 4 + 4
    model = hidet_vm.load(tmp_path / "m.hvm", device=device, max_run_bytes=needed)
    model.warm_up(shapes)
    assert model.held_bytes > 0
    model.trim()
    assert model.held_bytes == 0
    assert_array_equal(model(np.ones((8, 3), np.float32), 1)["twice"], np.full((8, 3), 2))
    with pytest.raises(Error, match="its budget is 100"):
        model(np.ones((9, 3), np.float32), 1)
    with pytest.raises(Error, match="no input 'y'"):
        model.warm_up({"y": (1,)})


def test_numpy_arrays_of_any_layout_give_outputs_that_last(affine):
    whole = np.arange(48, dtype=np.float32).reshape(8, 6)
    frozen = whole[:, :3].copy()
    frozen.flags.writeable = False
    arrays = [whole[::-2, ::2], np.asfortranarray(frozen), frozen, frozen.astype(">f4"), frozen[:0]]
    results = [affine(x, count=4) for x in arrays]
    for x, result in zip(arrays, results, strict=True):
        assert_array_equal(result["twice"], 2 * x)
        assert result["next"] == 5


def test_tensors_pass_without_a_copy(device):
    array = np.zeros((4, 6), np.float32)[1:, ::2]
    assert _dlpack.view("x", array)[4:6] == (array.ctypes.data, (6, 2))
    tensor = torch.zeros(4, 6, device=device)[1:, ::2]
    assert _dlpack.view("x", tensor)[4:6] == (tensor.data_ptr(), (6, 2))


def test_pytorch_tensors_in_and_out(affine, device):
    x, count = (
        torch.randn(3, 5, device=device).t(),
        torch.tensor(4, dtype=torch.int32, device=device),
    )
    assert_close(affine(x, count), {"twice": 2 * x, "next": count + 1})
    out = torch.zeros(5, 6, device=device)
    affine.run({"x": x, "count": count}, out={"twice": out[:, ::2]})
    affine.wait()
    assert_close((out[:, ::2], out[:, 1::2]), (2 * x, 0 * x))
    assert out._version == 1


def test_bfloat16_and_sizes_from_data(tmp_path, device):
    graph = "g (bfloat16[n] x, bool[n] keep) => (bfloat16[m] y) { y = Compress(x, keep) }"
    model = build(tmp_path, graph, device)
    x = torch.tensor([1.5, 2, -3], dtype=torch.bfloat16, device=device)
    assert_close(model(x, x > 0)["y"], x[:2])
    array = np.array([1.5, 2, -3], ml_dtypes.bfloat16)
    assert_array_equal(model(array, [False, True, True])["y"], array[1:])


def test_bad_tensors_are_errors(affine):
    x = np.zeros((2, 3), np.float32)
    frozen = np.broadcast_to(x, x.shape)
    for call, message in (
        (lambda: affine(x), "count"),
        (lambda: affine(x, 1, 2), "3 inputs are given"),
        (lambda: affine(x, x=x), "given twice"),
        (lambda: affine(x.astype(np.float64), 1), "f64"),
        (lambda: affine(x.astype(np.complex64), 1), "complex64"),
        (lambda: affine(np.zeros((9, 3), np.float32), 1), "rows"),
        (lambda: affine(x, 2**31), "not int32"),
        (lambda: affine(x, 1.5), "not int32"),
        (lambda: affine.run({"x": x, "count": 1}, {"twice": frozen}), "read-?only"),
        (torch.enable_grad()(lambda: affine(torch.ones(2, 3).requires_grad_(), 1)), "gradients"),
    ):
        with pytest.raises(Error, match=message):
            call()
    assert affine(x, 1)["next"] == 2


def test_bad_files_and_options_are_errors(tmp_path):
    with pytest.raises(Error, match=r"missing\.hvm") as caught:
        hidet_vm.load("missing.hvm")
    assert caught.value.kind == "file"
    for dims, message in (
        ({"row": 2}, "rows"),
        ({"rows": (1,)}, "give N"),
        ({"rows": 2**64}, "min"),
    ):
        with pytest.raises(Error, match=message):
            build(tmp_path, AFFINE, dims=dims)


def test_threads_share_a_model(affine):
    inputs = [np.full((1 + i % 8, 3), i, np.float32) for i in range(100)]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(inputs, pool.map(lambda x: affine(x, 0), inputs), strict=True):
            assert_array_equal(result["twice"], 2 * x)


def test_a_forked_child_runs_its_parents_model(tmp_path):
    model = build(tmp_path, AFFINE)
    x = np.ones((100_000, 3), np.float32)
    model(x, 0)
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: sys.exit(int(model(x, 0)["twice"][-1, -1])), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 2


def test_a_child_forked_during_a_run_has_the_model_to_itself(tmp_path):
    def use():
        model.wait()
        model.trim()
        sys.exit(int(model(2, [1, 2])["y"][1]))

    model, job = build(tmp_path, LOOP), hidet_vm.Canceller()
    model(1, [1, 2])
    child = multiprocessing.get_context("fork").Process(target=use, daemon=True)
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(model.run, {"trips": 10**12, "x": [1, 2]}, canceller=job)
        while not model._lock.locked():
            assert not endless.done()
        child.start()
        job.cancel()
    child.join(60)
    assert child.exitcode == 2


def test_another_thread_cancels_an_endless_loop(tmp_path):
    model = build(tmp_path, LOOP)
    job = hidet_vm.Canceller()
    threading.Timer(0.05, job.cancel).start()
    with pytest.raises(Error, match="cancelled") as raised:
        model.run({"trips": 10**12, "x": [1, 2]}, canceller=job)
    assert raised.value.kind == "cancelled"
    assert_array_equal(model(3, [1, 2])["y"], [-1, -2])


def press_ctrl_c_soon():
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()


@pytest.fixture
def wake_up_socket():
    """Where an event loop learns of signals."""
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        reader.settimeout(60)
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(writer.fileno())
        yield reader
        signal.signal(signal.SIGINT, handler)
        assert signal.set_wakeup_fd(-1) == writer.fileno()


def test_ctrl_c_stops_an_endless_loop(tmp_path, device, wake_up_socket):
    model = build(tmp_path, LOOP, device)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c_soon()
            model(10**12, [1, 2])
        assert_array_equal(model(3, [1, 2])["y"], [-1, -2])
        assert wake_up_socket.recv(8) == bytes([signal.SIGINT])


def test_ctrl_c_stops_no_run_if_the_program_handles_it(tmp_path, wake_up_socket):
    model, job, heard = build(tmp_path, LOOP), hidet_vm.Canceller(), []
    signal.signal(signal.SIGINT, lambda *_: None)

    def cancel_once_it_has_been_relayed():
        wake_up_socket.recv(8)
        threading.Event().wait(0.2)
        heard.append(True)
        job.cancel()

    threading.Thread(target=cancel_once_it_has_been_relayed).start()
    press_ctrl_c_soon()
    with pytest.raises(Error, match="cancelled"):
        model.run({"trips": 10**12, "x": [1, 2]}, canceller=job)
    assert heard


def test_python_runs_while_a_model_does(tmp_path):
    """The model spins until another thread, which needs the GIL, clears its input."""
    graph = """
    g (bool[1] go) => (int64 turns) <int64 most = {20000000}, int64 zero = {0}, int64 one = {1}> {
        turns = Loop(most, go, zero)
        <body = b (int64 i, bool[1] c, int64 n) => (bool[1] d, int64 m) {
            m = Add(n, one)
            counted = Greater(m, zero)
            d = And(go, counted)
        }>
    }
    """
    model = build(tmp_path, graph)
    # No turn is made if the input is cleared before the model starts, and that proves nothing.
    for attempt in range(10):
        go = torch.ones(1, dtype=torch.bool)
        # PyTorch's own zero_ would let go of the GIL before it writes.
        threading.Timer(0.05 * 2**attempt, go.numpy().fill, [False]).start()
        if (turns := model(go)["turns"]) > 0:
            break
    assert 0 < turns < 20_000_000
