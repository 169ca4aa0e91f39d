"""lm-eval scores a multiple-choice task through the server as it does through transformers."""

import json
import os
import subprocess

import pytest

QUESTIONS = [
    ("The capital of France is", ["Paris", "a river", "Berlin"], 0),
    ("Water freezes when it is very", ["hot", "cold", "far from the Zürich café"], 1),
    ("Two plus two equals", ["seven", "a spoon", "four"], 2),
    ("A bee makes", ["wool", "honey", "steel"], 1),
    ("The opposite of up is", ["down", "north", "東京"], 0),
    ("The author of Hamlet was", ["Newton", "Mozart", "William Shakespeare"], 2),
]
# Both in one process, since most of the time goes to imports.
PROGRAM = """
import json, sys, lm_eval.tasks

task, models = map(json.loads, sys.argv[1:])
scores = {}
manager = lm_eval.tasks.TaskManager(include_defaults=False)  # Its own are thousands of files.
for model, arguments in models.items():
    run = lm_eval.simple_evaluate(
        model, arguments, [dict(task)], device="cpu", bootstrap_iters=0, task_manager=manager
    )
    answers = [answer for sample in run["samples"]["quiz"] for answer in sample["filtered_resps"]]
    scores[model] = {"accuracy": run["results"]["quiz"]["acc,none"], "answers": answers}
print(json.dumps(scores))
"""


def test_the_scores_are_those_of_transformers(smollm, smollm_folder, pytestconfig, tmp_path):
    python = pytestconfig.option.torch_python
    if python is None:
        pytest.skip("it needs --torch-python")
    rows = [dict(zip(("question", "choices", "label"), row, strict=True)) for row in QUESTIONS]
    (tmp_path / "quiz.json").write_text(json.dumps(rows))
    task = {
        "task": "quiz",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "quiz.json"}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}],
    }
    served = {"model": "smollm", "base_url": f"{smollm.url}/v1/completions"}
    models = {
        "hf": {"pretrained": smollm_folder, "dtype": "float32"},
        "local-completions": served | {"tokenizer": smollm_folder, "batch_size": 4},
    }
    offline = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY")
    settings = dict.fromkeys(offline, "1") | {"HF_HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [python.absolute(), "-c", PROGRAM, json.dumps(task), json.dumps(models)],
        cwd=tmp_path,
        env=os.environ | settings | {"PYTHONDONTWRITEBYTECODE": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    expected, found = json.loads(done.stdout.splitlines()[-1]).values()
    assert found["accuracy"] == expected["accuracy"] > 0.5
    assert len(found["answers"]) == 3 * len(QUESTIONS)
    for ours, theirs in zip(found["answers"], expected["answers"], strict=True):
        assert ours == [pytest.approx(theirs[0], abs=1e-3), theirs[1]]
