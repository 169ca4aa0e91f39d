"""Compares compiled checkpoints with transformers, and times them. A failure costs only its row.

families  every family's logits, on a tiny random checkpoint
accuracy  the error of decoding and prefill in bf16 against fp32, beside PyTorch's own
speed     tokens a second with random weights: the share of the memory's speed, and PyTorch's best
start     the time and memory of a cold compile, and the time to a first token
real      real weights from the hub, in fp32
record    rewrites tests/tools/checkpoints, where the tests find transformers' answers, in f32
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from bench.speed.llm_speed import LOADS, MIXTURES, PEER_MODES, SUBJECTS
from tests.support import tiny_checkpoints as tiny

# The module that has each part's function. One of them takes seconds to import.
PARTS = {
    "families": "accuracy.llm_accuracy",
    "accuracy": "accuracy.llm_accuracy",
    "speed": "speed.llm_speed",
    "start": "speed.llm_speed",
    "real": "accuracy.llm_accuracy",
    "record": "accuracy.llm_accuracy",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, the first four")
    parser.add_argument("--program", type=Path, default=Path("build/bin/hidet-vm"))
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("--family", action="append", choices=tiny.FAMILIES)
    parser.add_argument("--dtype", action="append", choices=("f32", "f16", "bf16"))
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, help="for accuracy, speed, start")
    parser.add_argument("--loads", nargs="+", choices=LOADS, help="in place of each model's own")
    parser.add_argument(
        "--peers", nargs="*", choices=PEER_MODES, default=PEER_MODES, help="how PyTorch compiles"
    )
    parser.add_argument("--compile-flag", action="append", default=[], help="for speed and start")
    parser.add_argument("--folder", type=Path, help="keeps the checkpoints and compiled files")
    parser.add_argument("--timeout", type=float, default=400, help="seconds for each command")
    parser.add_argument("--peer-timeout", type=float, default=400, help="for PyTorch to compile")
    options = parser.parse_args()
    chosen = set(options.parts or list(PARTS)[:4])
    if unknown := chosen - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; the parts are {', '.join(PARTS)}")
    if "accuracy" in chosen and any(
        name in MIXTURES or SUBJECTS[name].quantize for name in options.models or ()
    ):
        parser.error("accuracy is for dense models in bf16; see check_quantization.py")
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = options.folder or Path(scratch)
        options.folder.mkdir(parents=True, exist_ok=True)
        passed = [
            getattr(importlib.import_module(f"bench.{module}"), part)(options)
            for part, module in PARTS.items()
            if part in chosen
        ]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
