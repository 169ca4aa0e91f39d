"""Fourier transforms against NumPy's, and the other signal operators against ONNX Runtime."""

import numpy as np
import pytest

from onnx_graphs import check, floats, write


def as_complex(x):
    return x[..., 0] + 1j * x[..., 1]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-6 * np.abs(expected).max(), rtol=0)


# A power of two, mixed radices, a large prime, and a length that varies.
@pytest.mark.parametrize("length", [1, 64, 210, 67, "n"])
def test_a_transform_of_any_length(hvm, target, length):
    graph = f"g (float[2, {length}, 3, 2] x) => (float[] y) {{ y = DFT<axis = 1>(x) }}"
    hvm.ok("compile", write(graph), "-o", "model.hvm", "--target", target)
    for n in [1, 2, 37, 30011] if length == "n" else [length]:
        x = floats(2, n, 3, 2)
        y = hvm.run("model.hvm", {"x": x})["y"]
        assert_close(as_complex(y), np.fft.fft(as_complex(x), axis=1))


@pytest.mark.parametrize("length", [7, 12])
def test_a_real_signal_there_and_back(hvm, length):
    graph = f"""g (float[n, 10, 1] x) => (float[] half, float[] back) <int64 size = {{{length}}}> {{
        half = DFT<onesided = 1>(x, size)
        back = DFT<onesided = 1, inverse = 1>(half, size)
    }}"""
    hvm.ok("compile", write(graph, opset=20), "-o", "model.hvm", "--target=cpu")
    x = floats(3, 10, 1)
    found = hvm.run("model.hvm", {"x": x})
    half = np.fft.rfft(x[..., 0], length)
    assert_close(as_complex(found["half"]), half)
    assert_close(found["back"][..., 0], np.fft.irfft(half, length))


def test_spectrograms(hvm, target):
    graph = """g (float[b, t, 1] x)
    => (float[] y, float[] hamming, float[] blackman, float[] mel)
    <int64 step = {7}, int64 size = {16}, int64 bins = {9}, int64 length = {64},
     int64 rate = {8000}, float low = {30}, float high = {3900}> {
        hann = HannWindow(size)
        y = STFT(x, step, hann)
        hamming = HammingWindow<periodic = 0>(size)
        blackman = BlackmanWindow(size)
        mel = MelWeightMatrix(bins, length, rate, low, high)
    }"""
    check(hvm, target, write(graph), [{"x": floats(2, t, 1)} for t in (16, 61)])


def test_the_phase_of_silence_is_zero(hvm):
    graph = """g (float[n] y, float[n] x) => (float[n] angle)
    <float zero = {0}, float pi = {3.14159265}> {
        slope = Div(y, x) right = Atan(slope)
        above = Add(right, pi) below = Sub(right, pi)
        is_above = Greater(y, zero) left = Where(is_above, above, below)
        is_left = Less(x, zero) angle = Where(is_left, left, right)
    }"""
    hvm.ok("compile", write(graph), "-o", "model.hvm", "--target=cpu")
    y, x = np.float32([[0, 1, -1, 2, 0, np.nan], [0, 0, -2, -1, 3, 0]])
    actual = hvm.run("model.hvm", {"y": y, "x": x})["angle"]
    np.testing.assert_allclose(actual, np.arctan2(y, x), atol=1e-6)
