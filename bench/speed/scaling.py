"""Shows how work grows with a model's layers, a Concat's or a Split's parts, and a text's length.

Prints processor time and peak memory.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import onnx.parser

ROOT = Path(__file__).resolve().parents[2]
WIDTH = 64
TOKENIZERS = {
    "BPE": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "WordPiece": "google-bert/bert-base-uncased",
    "Unigram": "FacebookAI/xlm-roberta-base",
}
# Spelled out as PyTorch's exporter does, with arithmetic on shapes in every layer. Names that end
# in # are the layer's own, and x@ is its input.
NORM = """
    mean? = ReduceMean<axes = [-1]>(in?) centred? = Sub(in?, mean?) square? = Pow(centred?, two)
    variance? = ReduceMean<axes = [-1]>(square?) safe? = Add(variance?, epsilon)
    deviation? = Sqrt(safe?) unit? = Div(centred?, deviation?) scaled? = Mul(unit?, gain?)
    out? = Add(scaled?, shift?)
"""
HEADS = """
    product? = MatMul(out1#, weight?) biased? = Add(product?, bias?) shape? = Shape(biased?)
    rows? = Gather(shape?, leading) split? = Concat<axis = 0>(rows?, heads)
    parts? = Reshape(biased?, split?) heads? = Transpose<perm = [0, 2, 1, 3]>(parts?)
"""
LAYER = f"""
    in1# = Identity(x@) {NORM.replace("?", "1#")}
    {"".join(HEADS.replace("?", f"_{name}#") for name in "qkv")}
    keys# = Transpose<perm = [0, 1, 3, 2]>(heads_k#) raw# = MatMul(heads_q#, keys#)
    scores# = Mul(raw#, half) masked# = Add(scores#, mask) shares# = Softmax(masked#)
    mixed# = MatMul(shares#, heads_v#) back# = Transpose<perm = [0, 2, 1, 3]>(mixed#)
    joined# = Reshape(back#, shape_q#) update# = MatMul(joined#, weight_o#)
    in2# = Add(x@, update#) {NORM.replace("?", "2#")}
    up# = MatMul(out2#, weight_u#) narrowed# = Div(up#, root) erf# = Erf(narrowed#)
    gate# = Add(erf#, one) gated# = Mul(up#, gate#) gelu# = Mul(gated#, half)
    down# = MatMul(gelu#, weight_d#) x# = Add(in2#, down#)
"""
# A child's peak starts at its parent's size, so a small interpreter stands between.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def write_transformer(folder: Path, layers: int) -> list[object]:
    body = "".join(LAYER.replace("#", f"_{i + 1}").replace("@", f"_{i}") for i in range(layers))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        transformer (float[batch, tokens, {WIDTH}] x_0, float[batch, 1, 1, tokens] mask)
            => (float[batch, tokens, {WIDTH}] x_{layers})
        <float one = {{1}}, float two = {{2}}, float half = {{0.5}}, float root = {{1.4142135}},
         float epsilon = {{0.00001}}, int64[2] leading = {{0, 1}}, int64[2] heads = {{2, 32}}>
        {{ {body} }}""")
    rng = np.random.default_rng(0)
    for name in sorted(set(re.findall(r"\b(?:weight|bias|gain|shift)\w+", body))):
        values = rng.standard_normal((WIDTH,) * (2 if "weight" in name else 1), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, folder / "model.onnx")
    return [folder / "model.onnx"]


def write_decoder(folder: Path, layers: int) -> list[object]:
    sizes = {"vocab_size": 256, "hidden_size": WIDTH, "intermediate_size": 2 * WIDTH}
    config = {"model_type": "llama", "num_hidden_layers": layers, "num_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(config | sizes | {"dtype": "bfloat16"}))
    return [folder, "--random-weights"]


def write_parts(folder: Path, operator: str, count: int) -> Path:
    names = ", ".join(f"x{i}" for i in range(count))
    parts = ", ".join(f"float[rows, {WIDTH}] x{i}" for i in range(count))
    whole = f"float[rows, {count * WIDTH}] y"
    graph = {
        "Concat": f"({parts}) => ({whole}) {{ y = Concat<axis = 1>({names}) }}",
        "Split": f"({whole}) => ({parts}) {{ {names} = Split<axis = 1>(y) }}",
    }[operator]
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> parts {graph}')
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def text_of(*command: object, **variables: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def output_of(*command: object, **variables: str) -> list[float]:
    return [float(word) for word in text_of(*command, **variables).splitlines()[-1].split()]


def cell(runs: Sequence[Sequence[float]]) -> str:
    seconds, peak = min(run[-2] for run in runs), min(run[-1] for run in runs)
    return f"{seconds:.3g} s, {peak / 1e6:.0f} MB"


def table(heads: Sequence[str], rows: Iterator[list[str]]) -> None:
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def compile_rows(options: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    """Layers share their kernels, so a first compile fills the cache and is not counted."""
    for name, write in {"ONNX transformer": write_transformer, "Llama": write_decoder}.items():
        for target in options.targets:
            row = [name, f"`{target}`"]
            for layers in options.layers:
                command = [options.bin / "hidet-vm", "compile", *write(folder, layers)]
                command += ["-o", folder / "model.hvm", "--target", target]
                measure = [sys.executable, "-S", "-c", MEASURE, *command]
                row.append(cell([output_of(*measure) for _ in range(1 + options.runs)][1:]))
            yield row


def parts_rows(options: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    """For the CPU, from an empty kernel cache. A run has one row and one thread."""
    program, file = options.bin / "hidet-vm", folder / "model.hvm"
    for operator in ("Concat", "Split"):
        row = [operator]
        for count in options.parts:
            command = [program, "compile", write_parts(folder, operator, count), "-o", file]
            measure = [sys.executable, "-S", "-c", MEASURE, *command, "--target=cpu"]
            seconds = output_of(*measure, XDG_CACHE_HOME=tempfile.mkdtemp(dir=folder))[0]
            flags = ["--dim=rows=1", "--threads=1", "--seconds=0.2", "--json"]
            run = json.loads(text_of(program, "bench", file, *flags))["median_ms"]
            row.append(f"{seconds:.2g} s to compile, {1000 * run:.0f} us to run")
        yield row


def texts() -> dict[str, Callable[[int], str]]:
    """Each gives at least so many bytes."""
    words = re.findall(r"\b[A-Za-z]+[,.]?", (ROOT / "docs/architecture.md").read_text())
    ideographs = [chr(code) for code in range(0x4E00, 0x5A00)]
    return {
        "prose": lambda size: " ".join(random.Random(0).choices(words, k=size // 4)),
        "one letter": lambda size: "a" * size,
        "no spaces": lambda size: "".join(
            random.Random(0).choices([word.strip(",.") for word in words], k=size // 3)
        ),
        "CJK": lambda size: "".join(random.Random(0).choices(ideographs, k=size // 3 + 1)),
    }


def tokenize_rows(options: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    file = folder / "text"
    for name, repository in TOKENIZERS.items():
        tokenizer = huggingface_hub.hf_hub_download(repository, "tokenizer.json")
        for kind, make in texts().items():
            row = [name, kind]
            for size in options.bytes:
                file.write_text(make(size).encode()[:size].decode(errors="ignore"), "utf-8")
                command = (options.bin / "tokenize_file", tokenizer, file)
                row.append(cell([output_of(*command) for _ in range(options.runs)]))
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["compile", "parts", "tokenize"])
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin")
    parser.add_argument("--runs", type=int, default=3, help="the least of so many is shown")
    parser.add_argument("--targets", nargs="+", default=["cpu", "sm_90a"])
    parser.add_argument("--layers", nargs="+", type=int, default=[12, 120])
    parser.add_argument("--parts", nargs="+", type=int, default=[100, 1000])
    parser.add_argument("--bytes", nargs="+", type=int, default=[10**5, 10**7])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.job == "compile":
            heads = ["Model", "Target", *(f"{count} layers" for count in options.layers)]
            table(heads, compile_rows(options, Path(folder)))
        elif options.job == "parts":
            heads = ["Operator", *(f"{count} parts" for count in options.parts)]
            table(heads, parts_rows(options, Path(folder)))
        else:
            heads = ["Tokenizer", "Text", *(f"{size / 1e6:g} MB" for size in options.bytes)]
            table(heads, tokenize_rows(options, Path(folder)))


if __name__ == "__main__":
    main()
