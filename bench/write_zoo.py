"""Exports one model of the zoo, with an input, its answer in true f32, and PyTorch's f16 error."""

import argparse
import warnings
from pathlib import Path

import torch

from bench import cases, zoo
from tests.support import oracle

# The dynamo exporter takes many minutes over these, so TorchScript traces them.
TRACED = ("sequencer", "swin2sr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name", choices=[cases.ZOO + name for name in zoo.RECIPES], metavar="NAME")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--shape", type=int, required=True, help="the batch")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # The exporter warns at length about healthy models.
    torch.set_num_threads(args.threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False

    files, shape = cases.Model(args.folder, args.name), (args.shape,)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    name = args.name.removeprefix(cases.ZOO)
    model, inputs = zoo.build(name, args.shape, device)
    answer = model(*inputs)
    arrays = {f"input_{index}": each.cpu().numpy() for index, each in enumerate(inputs)}
    names = {"input_names": list(arrays), "output_names": ["output"]}
    torch.onnx.export(model, inputs, files.onnx, verbose=False, dynamo=name not in TRACED, **names)
    model, inputs = zoo.in_half(model, inputs)
    files.half_error_file.write_text(str(float((model(*inputs) - answer).norm() / answer.norm())))
    oracle.save(files.inputs(shape), arrays)
    oracle.save(files.answers(shape), {"output": answer.cpu().contiguous().numpy()})


if __name__ == "__main__":
    main()
