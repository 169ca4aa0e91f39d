"""Compares compiled checkpoints with transformers."""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from numpy.typing import NDArray

from bench import random_weights
from bench.llm_checkpoints import CONFIGS, Checkpoint, Options, row, write_config
from tests.support import tiny_checkpoints as tiny

Floats = NDArray[np.floating[Any]]

RECORDS = Path(__file__).parents[2] / "tests/tools/checkpoints"
LENGTHS = (37, 1, 300)  # The first is the one that is recorded.
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
LIMITS = {"f32": 1e-4, "f16": 1e-2, "bf16": 6e-2}
PROMPTS = (
    "The capital of France is",
    "Once upon a time, in a village by the sea,",
    "def fibonacci(n):",
    "1, 1, 2, 3, 5, 8,",
    "Question: Why is the sky blue?\nAnswer:",
    "Les élèves ont écrit",
    "東京は日本の",
    "Dear Ms. Okafor,\n\nThank you for",
    "To bake bread, first 🍞",
    "A",
)

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def relative_error(actual: Floats, expected: Floats) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


@torch.no_grad()
def logits_of(model: torch.nn.Module, prompt: list[int], answer: list[int]) -> Floats:
    """The logits from which each token of the answer is chosen."""
    ids = torch.tensor([prompt + answer[:-1]], device=model.device)
    return np.asarray(model(ids).logits[0, len(prompt) - 1 :].float().cpu())


@torch.no_grad()
def encoding_of(model: torch.nn.Module, inputs: dict[str, Any]) -> Floats:
    """A head's scores, or else the mean of the tokens."""
    tensors = {name: torch.as_tensor(array).long() for name, array in inputs.items()}
    outputs = model(**tensors)
    if "logits" in outputs:
        return np.asarray(outputs.logits)
    mask = tensors["attention_mask"][..., None]
    return np.asarray((outputs.last_hidden_state * mask).sum(1) / mask.sum(1))


def store_as(dtype: torch.dtype, file: Path) -> None:
    weights = safetensors.torch.load(file.read_bytes())
    narrowed = {name: weight.to(dtype) for name, weight in weights.items()}
    safetensors.torch.save_file(narrowed, file, {"format": "pt"})


def check_family(options: Options, name: str, dtype: str, record: bool) -> tuple[bool, str]:
    torch.set_num_threads(1)
    config = tiny.FAMILIES[name]
    folder = write_config(options.folder / f"{name}-{dtype}", config)
    auto = transformers.AutoModelForCausalLM
    if tiny.is_encoder(config):
        scores = "architectures" in config
        auto = transformers.AutoModelForSequenceClassification if scores else transformers.AutoModel
    blank = auto.from_config(transformers.AutoConfig.from_pretrained(folder))
    shapes = {key: list(value.shape) for key, value in blank.named_parameters()}
    saved = blank.state_dict()
    shapes |= {key: list(value.shape) for key, value in blank.named_buffers() if key in saved}
    store_as(TYPES[dtype], tiny.write(folder, config, shapes) / "model.safetensors")
    # Only the eager attention caps its scores.
    model = auto.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    ours = Checkpoint(options, folder, dtype).compiled()

    errors = []
    for length in LENGTHS:
        if tiny.is_encoder(config):
            inputs: dict[str, Any] = tiny.encoder_inputs(config, length)
            np.savez(folder / "in.npz", **inputs)
            ours.call("run", "--input", folder / "in.npz", "--output", folder / "out.npz")
            (actual,) = np.load(folder / "out.npz").values()
            expected = encoding_of(model, inputs)
        else:
            answer = ours.json("run", *tiny.decoder_flags(length))
            actual = np.array(answer["logits"], float)
            expected = logits_of(model, tiny.prompt(length), answer["tokens"])
        errors.append(relative_error(actual, expected))
        if record and length == LENGTHS[0]:
            np.savez_compressed(RECORDS / name, shapes=json.dumps(shapes), expected=expected)
    text = ", ".join(f"{e:.1e} at {n} tokens" for e, n in zip(errors, LENGTHS, strict=True))
    return all(error <= LIMITS[dtype] for error in errors), text


def families(options: Options, record: bool = False) -> bool:
    names = options.family or list(tiny.FAMILIES)
    dtypes = options.dtype or (["f32"] if options.target == "cpu" else ["f32", "bf16"])
    if record:  # A family has one record, and the tests compare with it in f32.
        dtypes = ["f32"]
    # Forking spares each worker the seconds that importing PyTorch takes.
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), fork) as pool:
        rows = [
            pool.submit(row, f"{name} {dtype}", check_family, options, name, dtype, record)
            for name in names
            for dtype in dtypes
        ]
    return all(future.result() for future in rows)


def record(options: Options) -> bool:
    return families(options, record=True)


def check_accuracy(options: Options, name: str) -> tuple[bool, str]:
    folder = write_config(options.folder / f"accuracy-{name}", CONFIGS[name])
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        config = transformers.AutoConfig.from_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # At this width the scores already vary by about 1. Sharper ones make the model chaotic.
    random_weights.sharpen_transformer(model, attention_gain=1)
    if config.model_type.startswith("gemma"):  # Its norms add one to their weights.
        for key, weight in model.named_parameters():
            if "norm" in key:
                weight.data -= 1
    model.save_pretrained(folder, max_shard_size="1GB")
    prompt = torch.randint(config.vocab_size, (128,)).tolist()
    ours = Checkpoint(options, folder, "bf16").compiled()

    def generate(ids: list[int], count: int) -> tuple[list[int], Floats]:
        flags = ("--prompt-ids", ",".join(map(str, ids)), f"--max-tokens={count}")
        answer = ours.json("run", *flags, "--ignore-end", "--logits")
        return answer["tokens"], np.array(answer["logits"], float)

    tokens, decoded = generate(prompt, 24)
    _, prefilled = generate(prompt + tokens[:-1], 1)
    narrow = logits_of(model, prompt, tokens)
    wide = logits_of(model.float(), prompt, tokens)
    passed, texts = True, []
    for step, logits in (("decode", decoded[1:]), ("prefill", prefilled)):
        last = slice(-len(logits), None)
        error, peer = relative_error(logits, wide[last]), relative_error(narrow[last], wide[last])
        passed &= error <= min(1.5 * peer, LIMITS["bf16"])
        texts.append(f"{step} {error:.2e}, or {error / peer:.2f} times PyTorch's {peer:.2e}")
    apart = relative_error(decoded[-1:], prefilled)
    return passed, f"{'; '.join(texts)}; the two are {apart:.2e} apart"


def accuracy(options: Options) -> bool:
    rows = []
    for name in options.models or ("1b", "gemma-3-1b"):
        rows.append(row(f"{name} in bf16 against fp32", check_accuracy, options, name))
        torch.cuda.empty_cache()
    return all(rows)


def check_greedy_tokens(options: Options, name: str) -> tuple[bool, str]:
    ours = Checkpoint(options, name, "f32").compiled()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    same = 0
    for text in PROMPTS:
        answer = ours.json("run", "--prompt", text, "--max-tokens=64", "--ignore-end")
        prompt = tokenizer(text).input_ids
        best = logits_of(model, prompt, answer["tokens"]).argmax(-1).tolist()
        same += (answer["prompt_tokens"], answer["tokens"]) == (prompt, best)
    return same == len(PROMPTS), f"the same 64 tokens on {same} of {len(PROMPTS)} prompts"


def check_encoder(options: Options, name: str, scores: bool) -> tuple[bool, str]:
    ours = Checkpoint(options, name, "f32").compiled()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    auto = transformers.AutoModelForSequenceClassification if scores else transformers.AutoModel
    model = auto.from_pretrained(name)
    worst = 0.0
    for text in PROMPTS:
        texts = (text, "Paris is the capital of France.") if scores else (text,)
        (actual,) = ours.json("run", *(f"--text={each}" for each in texts)).values()
        (expected,) = encoding_of(model, tokenizer(*texts, return_tensors="np"))
        expected = expected if scores else expected / np.linalg.norm(expected)
        worst = max(worst, np.nan_to_num(np.abs(actual - expected).max(), nan=np.inf))
    return worst <= 1e-4, f"the largest difference is {worst:.1e}"


def real(options: Options) -> bool:
    decoders = (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "openai-community/gpt2",
        "ibm-granite/granite-3.1-1b-a400m-instruct",
    )
    encoders = {
        "sentence-transformers/all-MiniLM-L6-v2": False,
        "cross-encoder/ms-marco-MiniLM-L6-v2": True,
    }
    rows = [row(name, check_encoder, options, name, scores) for name, scores in encoders.items()]
    rows += [row(name, check_greedy_tokens, options, name) for name in decoders]
    return all(rows)
