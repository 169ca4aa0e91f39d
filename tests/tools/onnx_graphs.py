"""Small graphs in ONNX's text syntax, compared with ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser

from tests.support import oracle


def write(graph, opset=18, weights=None):
    """`weights` gives the shapes of random initializers."""
    domains = f'"" : {opset}, "com.microsoft" : 1, "local" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{domains}]>{graph}")
    for seed, (name, shape) in enumerate((weights or {}).items()):
        values = floats(*shape, seed=seed + 100) * np.float32(0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, "model.onnx")
    return "model.onnx"


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def check(hvm, target, source, feeds):
    """Compiles `source` once, as model.hvm, and runs it on each of `feeds`."""
    hvm.ok("compile", source, "-o", "model.hvm", "--target", target)
    reference = oracle.Oracle(source, threads=1)
    for inputs in feeds:
        outputs = hvm.run("model.hvm", inputs)
        shapes = {name: value.shape for name, value in inputs.items()}
        for name, expected in reference.run(inputs).items():
            np.testing.assert_allclose(
                outputs[name], expected, 1e-4, 1e-5, strict=True, err_msg=f"{name} for {shapes}"
            )


def run_error(hvm, **inputs):
    np.savez("inputs.npz", **inputs)
    return hvm.error("run", "model.hvm", "--input=inputs.npz")
