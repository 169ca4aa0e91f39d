"""Measures what quantising costs a decoder: its perplexity and its size in each encoding.

The last row is a peer for int4: the same groups of 64, each rounded between its extremes with no
search, here in NumPy. Its head is in int8, as ours is. That row needs a Llama-like checkpoint.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

Floats = NDArray[np.float32]

ROOT = Path(__file__).parents[2]
# Newton's Opticks, from the Debian package golang-1.19-src.
OPTICKS = Path("/usr/share/go-1.19/src/testdata/Isaac.Newton-Opticks.txt")
GROUP = 64


def read_weights(folder: Path) -> dict[str, Floats]:
    weights = {}
    for file in folder.glob("*.safetensors"):
        tensors = safetensors.deserialize(file.read_bytes())  # type: ignore[no-untyped-call]
        for name, tensor in tensors:
            if tensor["dtype"] == "BF16":
                values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
            else:
                values = np.frombuffer(
                    tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]]
                )
            weights[name] = values.astype(np.float32).reshape(tensor["shape"])
    return weights


def rounded(weight: Floats, low: Floats, step: Floats) -> Floats:
    codes: Floats = np.rint((weight - low) / np.maximum(step, 1e-30))
    return low + step * codes


def write_plainly_rounded(source: Path, folder: Path) -> Path:
    """A checkpoint in f32 whose weights have been through plain int4."""
    weights = read_weights(source)
    head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    step = np.abs(head).max(axis=1, keepdims=True) / 127
    weights["lm_head.weight"] = rounded(head, np.zeros_like(step), step)
    for name, weight in weights.items():
        if name.endswith("_proj.weight"):
            groups = weight.reshape(len(weight), -1, GROUP)
            low, high = groups.min(axis=2, keepdims=True), groups.max(axis=2, keepdims=True)
            weights[name] = rounded(groups, low, (high - low) / 15).reshape(weight.shape)
    folder.mkdir()
    for file in source.glob("*.json"):
        shutil.copyfile(file, folder / file.name)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/hidet-vm")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--text", type=Path, default=OPTICKS)
    parser.add_argument("--characters", type=int, default=16_000, help="from the text's start")
    args = parser.parse_args()
    source = Path(args.checkpoint)
    if not source.is_dir():
        patterns = ["*.json", "model*.safetensors"]
        source = Path(huggingface_hub.snapshot_download(args.checkpoint, allow_patterns=patterns))

    with tempfile.TemporaryDirectory() as name:
        text, model = Path(name, "text"), Path(name, "model.hvm")
        text.write_text(args.text.read_text()[: args.characters])

        def report(row: str, checkpoint: Path, *flags: str) -> None:
            command = [args.program, "compile", checkpoint, "-o", model, "--target", args.target]
            subprocess.run([*command, *flags], check=True)
            command = [args.program, "bench", model, "--json", "--perplexity", text]
            figures = json.loads(subprocess.check_output(command)) | {"bytes": model.stat().st_size}
            print(json.dumps({"weights": row} | figures), flush=True)

        report("as given", source)
        for encoding in ("int8", "fp8", "int4"):
            report(encoding, source, f"--quantize={encoding}")
        report("plain int4", write_plainly_rounded(source, Path(name, "plain")))


if __name__ == "__main__":
    main()
