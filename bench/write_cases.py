"""Writes one reference model, unless it is there already, and its answers at each checked shape.

The answers are ONNX Runtime's. At the large batch, where that is slow, they are PyTorch's in true
fp32 if there is a GPU and the model was exported just now.
"""

import argparse
import warnings
from pathlib import Path

import torch

from bench import cases, export_models
from tests.support import oracle


@torch.no_grad()
def run_on_gpu(network: export_models.Network, inputs: oracle.Tensors) -> oracle.Tensors:
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    arguments = [torch.from_numpy(inputs[name]).cuda() for name in network.inputs]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        result = network.module.eval().cuda()(*arguments)
    outputs = result if isinstance(result, tuple) else (result,)
    return {name: out.cpu().numpy() for name, out in zip(network.outputs, outputs, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name", choices=export_models.WRITERS, metavar="NAME")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="leave out the large batch")
    parser.add_argument(
        "--shape", type=cases.parse_shape, action="append", help="only these, as 1x128"
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # Both exporters warn at length about healthy models.
    torch.set_num_threads(args.threads)

    model = cases.Model(args.folder, args.name)
    network = None if model.onnx.exists() else export_models.WRITERS[model.name](model.onnx)
    reference = oracle.Oracle(model.onnx, args.threads)
    model.symbols_file.write_text("\n".join(reference.symbols()))
    for shape in args.shape or model.shapes(args.quick):
        inputs = reference.sample_inputs(dict(zip(reference.symbols(), shape, strict=True)))
        oracle.save(model.inputs(shape), inputs)
        if network and shape[0] >= cases.LARGE_BATCH and torch.cuda.is_available():
            answers = run_on_gpu(network, inputs)
        else:
            answers = reference.run(inputs)
        oracle.save(model.answers(shape), answers)


if __name__ == "__main__":
    main()
