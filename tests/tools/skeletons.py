"""PyTorch's exports without their weights, so that the tests need neither PyTorch nor large files.

A skeleton keeps each weight's name and shape, and its mean and spread in place of its values.
To write those in exports/ again, install bench/requirements.txt and run
`PYTHONPATH=. python tests/tools/skeletons.py`.
"""

import math
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

FOLDER = Path(__file__).parent / "exports"
TINY = [
    f"{architecture}-{exporter}"
    for architecture in ("bert", "vit", "resnet50")
    for exporter in ("script", "dynamo")
]
SMALLEST_WEIGHT = 8  # Smaller tensors are constants of the architecture, such as a norm's epsilon.


def strip(source, name):
    model = onnx.load(source)
    graph = model.graph
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and math.prod(tensor.dims) >= SMALLEST_WEIGHT:
            values = numpy_helper.to_array(tensor)
            tensor.doc_string = f"{values.mean():.3g} {values.std():.3g}"
            tensor.ClearField("raw_data")
    # The exporters' notes hold stack traces, with the paths of the machine that ran them.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, FOLDER / f"{name}.skeleton")


def fill(name, path, weights=None):
    """Writes a whole model to `path`, with the given weights or else random ones."""
    random = np.random.default_rng(0)
    model = onnx.load(FOLDER / f"{name}.skeleton")
    for tensor in model.graph.initializer:
        if tensor.doc_string:
            mean, spread = map(float, tensor.doc_string.split())
            values = weights[tensor.name] if weights else random.normal(mean, spread, tensor.dims)
            tensor.raw_data = values.astype(np.float32).tobytes()
    onnx.save(model, path, save_as_external_data=name.endswith("dynamo"))
    return path


if __name__ == "__main__":
    from bench import export_models

    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch, "model.onnx")
        for tiny in TINY:
            export_models.WRITERS[tiny](exported)
            strip(exported, tiny)
        export_models.export(export_models.resnet18, "script", exported, fold=False)
        strip(exported, "resnet18")
