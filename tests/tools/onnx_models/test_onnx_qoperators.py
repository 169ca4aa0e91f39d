"""What ONNX Runtime's own quantiser makes of small models, and recurrent activations."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from onnx_graphs import check, floats, write
from tests.support import oracle

CONVNET = """g (float[n, 3, 6, 6] x) => (float[n, 5] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w)
    b = LeakyRelu<alpha = 0.1>(a)
    c = Sigmoid(a)
    d = Mul(b, c)
    e = Add(d, a)
    f = Concat<axis = 1>(e, c)
    h = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(f)
    i = GlobalAveragePool(h)
    j = Flatten(i)
    k = Gemm<transB = 1>(j, v, u)
    y = Softmax(k)
}"""


class Samples(quantization.CalibrationDataReader):
    def __init__(self, *feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def operators_of(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def test_a_statically_quantised_network(hvm):
    feed = {"x": floats(4, 3, 6, 6)}
    source = write(CONVNET, weights={"w": (4, 3, 3, 3), "v": (5, 8), "u": (5,)})
    quantization.quantize_static(
        source,
        "q.onnx",
        Samples(feed),
        quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # Without VNNI, ONNX Runtime's own sums of full bytes saturate.
    )
    kinds = ["LeakyRelu", "Sigmoid", "Mul", "Add", "Concat", "Softmax"]
    kinds += ["AveragePool", "GlobalAveragePool"]
    assert {"QGemm", *(f"QLinear{kind}" for kind in kinds)} <= operators_of("q.onnx")
    hvm.ok("compile", "q.onnx", "-o", "model.hvm", "--target=cpu")
    expected = oracle.Oracle("q.onnx", threads=1).run(feed)["y"]
    # A tie may round to either level.
    np.testing.assert_allclose(hvm.run("model.hvm", feed)["y"], expected, atol=1.01 / 256)


def test_a_dynamically_quantised_lstm(hvm):
    graph = """g (float[t, 1, 4] x) => (float[t, 2, 1, 3] y) {
        y = LSTM<hidden_size = 3, direction = "bidirectional">(x, w, r, b)
    }"""
    source = write(graph, weights={"w": (2, 12, 4), "r": (2, 12, 3), "b": (2, 24)})
    quantization.quantize_dynamic(source, "q.onnx", per_channel=True, reduce_range=True)
    assert "DynamicQuantizeLSTM" in operators_of("q.onnx")
    check(hvm, "cpu", "q.onnx", [{"x": floats(5, 1, 4)}])


def test_fused_integer_products(hvm):
    graph = """g (float[n, 2] x, uint8[n, 2] a) => (float[] y, float[] z)
    <int8[2, 3] w = {1, -20, 33, 50, 7, -61}, float[3] scale = {0.1, 0.2, 0.3}, float step = {0.5},
     uint8 zero = {100}> {
        y = com.microsoft.DynamicQuantizeMatMul(x, w, scale, , scale)
        z = com.microsoft.MatMulIntegerToFloat(a, w, step, scale, zero)
    }"""
    check(hvm, "cpu", write(graph), [{"x": floats(2, 2), "a": np.uint8([[0, 255], [9, 120]])}])


@pytest.mark.parametrize(
    ("layer", "gates", "names", "parameters"),
    [
        ("LSTM", 4, "HardSigmoid Softsign Elu Sigmoid ScaledTanh Softplus", "0.3, 0.7, 1.2"),
        ("GRU", 3, "Affine LeakyRelu HardSigmoid ThresholdedRelu", "0.1, 0.2, 0.3, 0.4"),
    ],
)
def test_the_activations_of_recurrent_layers(hvm, layer, gates, names, parameters):
    quoted = ", ".join(f'"{name}"' for name in names.split())
    graph = f"""g (float[t, 2, 4] x) => (float[] y) {{
        y = {layer}<hidden_size = 3, direction = "bidirectional", activations = [{quoted}],
                    activation_alpha = [{parameters}], activation_beta = [0.4, 0.6]>(x, w, r)
    }}"""
    weights = {"w": (2, 3 * gates, 4), "r": (2, 3 * gates, 3)}
    check(hvm, "cpu", write(graph, weights=weights), [{"x": floats(3, 2, 4)}])
