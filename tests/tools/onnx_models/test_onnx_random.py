"""Random operators: their distributions, and what makes them repeat."""

import numpy as np

from onnx_graphs import write

COUNT = 20000


def compile_for(hvm, target, graph):
    hvm.ok("compile", write(graph), "-o", "model.hvm", "--target", target)
    return "model.hvm"


def test_distributions(hvm, target):
    graph = f"""g (float[n] chance)
    => (float[] a, float[] b, double[] u, bool[] coins, int32[] picks)
    <float[1, 4] logits = {{0, -1000, 1.0986123, -1000}}> {{
        a = RandomNormalLike<mean = 3.0, scale = 2.0>(chance)
        b = RandomNormalLike<mean = 3.0, scale = 2.0>(chance)
        u = RandomUniform<shape = [{COUNT}], low = -1.0, high = 5.0, dtype = 11>()
        coins = Bernoulli<dtype = 9>(chance)
        picks = Multinomial<sample_size = {COUNT}>(logits)
    }}"""
    inputs = {"chance": np.full(COUNT, 0.3, np.float32)}
    found = hvm.run(compile_for(hvm, target, graph), inputs, "--seed=1")
    a, b, u = (found["a"] - 3) / 2, (found["b"] - 3) / 2, (found["u"] + 1) / 6
    # Each is a mean of COUNT terms of spread 1 or so, so this is over four standard errors.
    moments = [a.mean(), a.var(), (np.abs(a) < 1).mean(), (a * b).mean(), (a[1:] * a[:-1]).mean()]
    np.testing.assert_allclose(moments, [0, 1, 0.6827, 0, 0], atol=0.04)
    assert u.min() >= 0 and u.max() < 1
    np.testing.assert_allclose(np.sort(u), np.linspace(0, 1, COUNT), atol=0.015)
    np.testing.assert_allclose(found["coins"].mean(), 0.3, atol=0.015)
    assert set(found["picks"][0]) == {0, 2}
    np.testing.assert_allclose((found["picks"] == 2).mean(), 0.75, atol=0.015)


def test_numbers_are_new_unless_they_are_seeded(hvm, device):
    graph = """g (int64 trips) => (float[] free, float[] own) <bool go = {1}> {
        own = RandomUniform<shape = [4], seed = 5.0>()
        free = Loop(trips, go) <body = b (int64 i, bool c) => (bool more, float[] drawn) {
            drawn = RandomUniform<shape = [4]>()
            more = Identity(c)
        }>
    }"""
    model = compile_for(hvm, device, graph)
    seeds = [[], [], ["--seed=0"], ["--seed=0"], ["--seed=1"]]
    runs = [hvm.run(model, {"trips": np.array(3)}, *flags) for flags in seeds]
    np.testing.assert_equal(runs[2], runs[3])
    assert len({tuple(row) for run in runs for row in run["free"]}) == 4 * 3
    assert len({tuple(run["own"]) for run in runs}) == 1
