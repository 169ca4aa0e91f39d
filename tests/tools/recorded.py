"""Tiny checkpoints, and transformers' answers for them from `bench.accuracy.check_llms record`."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from tests.support import tiny_checkpoints as tiny

LENGTH = 37


def record(name):
    return np.load(Path(__file__).with_name("checkpoints") / f"{name}.npz")


def shapes(name):
    return json.loads(record(name)["shapes"].item())


def write(name, folder="checkpoint", **settings):
    return tiny.write(Path(folder), tiny.FAMILIES[name] | settings, shapes(name))


def shard(folder):
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    places = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(weights)}
    for file in set(places.values()):
        save_file({name: weights[name] for name in weights if places[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def answer(hvm, name, source, *flags, target="cpu", **environment):
    hvm.call(
        "compile", source, "-o", "m.hvm", f"--target={target}", *flags, status=0, **environment
    )
    config = tiny.FAMILIES[name]
    if not tiny.is_encoder(config):
        return np.array(hvm.json("run", "m.hvm", *tiny.decoder_flags(LENGTH))["logits"])
    (output,) = hvm.run("m.hvm", tiny.encoder_inputs(config, LENGTH)).values()
    return output


def check(hvm, name, source, **options):
    actual = answer(hvm, name, source, **options)
    np.testing.assert_allclose(actual, record(name)["expected"], rtol=0, atol=1e-4)
