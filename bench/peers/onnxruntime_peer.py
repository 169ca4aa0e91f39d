"""Times ONNX Runtime on the CPU, and prints one line of JSON.

race_onnxruntime in processes.py runs this beside hidet-vm.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np

from tests.support import oracle

WARM_UP_SECONDS = 0.2
FEWEST_SAMPLES = 10


def measure(
    session: oracle.Oracle, inputs: oracle.Tensors, seconds: float, fewest: int = FEWEST_SAMPLES
) -> list[float]:
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        session.run(inputs)
        samples.append((time.perf_counter() - start) * 1000)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input", type=Path, required=True, help="an .npz file")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=1)
    args = parser.parse_args()
    session = oracle.Oracle(args.model, args.threads)
    inputs = dict(np.load(args.input))
    measure(session, inputs, WARM_UP_SECONDS, fewest=2)
    print(json.dumps({"median_ms": statistics.median(measure(session, inputs, args.seconds))}))


if __name__ == "__main__":
    main()
