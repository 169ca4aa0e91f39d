"""Times transformers' greedy decoding on the CPU, as `hidet-vm bench` times ours.

Prints one line of JSON, with tokens a second in each type. Reading the prompt is not counted.
"""

import argparse
import json
import statistics
import time

import torch
import transformers

from bench.peers.torch_peer import DTYPES


@torch.inference_mode()
def tokens_per_second(model: transformers.PreTrainedModel, prompt: int, answer: int) -> float:
    step = model(torch.randint(model.config.vocab_size, (1, prompt)), use_cache=True)
    times = []
    for _ in range(answer - 1):
        start = time.perf_counter()
        step = model(step.logits[:, -1:].argmax(-1), past_key_values=step.past_key_values)
        times.append(time.perf_counter() - start)
    return 1 / statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--max-tokens", type=int, default=128)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    figures = {}
    for name in ("bf16", "f32"):
        model = transformers.AutoModelForCausalLM.from_pretrained(
            args.checkpoint, dtype=DTYPES[name]
        )
        figures[name] = tokens_per_second(model, args.prompt_tokens, args.max_tokens)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
