"""Recurrent layers in f16, which a GPU runs in one launch, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from onnx_graphs import floats, write
from tests.support import oracle

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.mark.parametrize(
    ("kind", "size", "direction", "whole"),
    [
        ("LSTM", 22, "bidirectional", True),
        ("LSTM", 330, "forward", False),
        ("GRU", 160, "reverse", True),
        ("RNN", 64, "bidirectional", False),
    ],
)
def test_a_layer_is_one_launch(hvm, device, kind, size, direction, whole):
    """A `whole` layer has biases, lengths, an initial state and every output."""
    if device == "cpu":
        pytest.skip("the CPU runs a loop")
    ways, width = 1 + (direction == "bidirectional"), GATES[kind] * size
    states = ["h", "c"][: 1 + (kind == "LSTM")] if whole else []
    reset = ", linear_before_reset = 1" * (kind == "GRU")
    graph = f"""g (float[t, b, 8] x, int32[b] lengths, float[{ways}, b, {size}] start)
    => (float[?, ?, ?, ?] y {"".join(f", float[?, ?, ?] {name}" for name in states)}) {{
        {", ".join(["y", *states])} = {kind}<hidden_size = {size}, direction = "{direction}"{reset}>
            (x, w, r{", bias, lengths, start" * whole})
    }}"""
    source = write(graph, weights={"w": [ways, width, 8], "bias": [ways, 2 * width]})
    model = onnx.load(source)
    recurrent = floats(ways, width, size) / np.float32(size**0.5)
    model.graph.initializer.append(onnx.numpy_helper.from_array(recurrent, "r"))
    onnx.save(model, source)
    hvm.ok("compile", source, "-o", "model.hvm", f"--target={device}", "--dtype=f16")
    launches = hvm.json("inspect", "model.hvm")["launches"]
    assert sum(launch["schedule"].startswith("recurrence") for launch in launches) == 1
    assert "loop" not in hvm.ok("inspect", "model.hvm", "--graph").stdout

    for steps, batch in [(5, 19), (1, 1)]:
        inputs = {
            "x": floats(steps, batch, 8),
            "lengths": np.arange(batch, dtype=np.int32) % steps + 1,
            "start": floats(ways, batch, size),
        }
        actual = hvm.run("model.hvm", inputs)
        for name, expected in oracle.Oracle(source, threads=1).run(inputs).items():
            np.testing.assert_allclose(actual[name], expected, 0, 6e-3, err_msg=name, strict=True)
