"""Times PyTorch on the GPU: eager and at its best torch.compile, both replayed from a CUDA graph.

Prints one line of JSON. The model has random weights, and BERT has no mask, which is PyTorch's
fastest case. check_models.py --peer runs this beside hidet-vm.
"""

import argparse
import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch._inductor.config
import torchvision
import transformers

SEQUENCE_LENGTH = 128
IMAGE_SIDE = 224
QUEUE = 20  # Replays before each wait, as in `hidet-vm bench --queue 20`.
SAMPLES = 15
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32, "f32": torch.float32}
TRANSFORMERS = ("bert", "vit")
CONVOLUTIONAL = ("resnet18", "resnet50")

Call = Callable[[], object]


def build(name: str, dtype: torch.dtype, batch: int) -> tuple[torch.nn.Module, torch.Tensor]:
    images = torch.randn(batch, 3, IMAGE_SIDE, IMAGE_SIDE, dtype=dtype)
    if name == "bert":
        config = transformers.BertConfig()
        tokens = torch.randint(config.vocab_size, (batch, SEQUENCE_LENGTH))
        return transformers.BertModel(config).to(dtype), tokens
    if name == "vit":
        return transformers.ViTModel(transformers.ViTConfig()).to(dtype), images
    model = torchvision.models.get_model(name).to(dtype, memory_format=torch.channels_last)
    return model, images.contiguous(memory_format=torch.channels_last)


def capture(call: Call) -> Call:
    """Returns a replay of `call`, which first sets itself up on a side stream."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    replay: Call = graph.replay
    return replay


def median_ms(replay: Call) -> float:
    def sample() -> float:
        start = time.perf_counter()
        for _ in range(QUEUE):
            replay()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1000 / QUEUE

    for _ in range(SAMPLES):
        sample()
    return statistics.median(sample() for _ in range(SAMPLES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=TRANSFORMERS + CONVOLUTIONAL)
    parser.add_argument("--dtype", choices=DTYPES, default="f16")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--eager-only", action="store_true", help="spare minutes of compiling")
    parser.add_argument(
        "--wait", action="store_true", help="say `ready`, and time only after a line of input"
    )
    args = parser.parse_args()

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = args.dtype == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = args.dtype == "tf32"
    with torch.device("cuda"):
        model, tensor = build(args.model, DTYPES[args.dtype], args.batch)
    model.eval()

    figures = {}
    replays = {}
    with contextlib.redirect_stdout(sys.stderr):
        if not args.eager_only:
            torch._inductor.config.freezing = True
            mode = "max-autotune-no-cudagraphs" if args.model in TRANSFORMERS else "default"
            compiled = torch.compile(model, mode=mode)
            start = time.perf_counter()
            compiled(tensor)
            figures["compile_s"] = time.perf_counter() - start
            replays["compiled_ms"] = capture(lambda: compiled(tensor))
        replays["eager_ms"] = capture(lambda: model(tensor))
    if args.wait:
        print("ready", flush=True)
        input()
    figures |= {name: median_ms(replay) for name, replay in replays.items()}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
