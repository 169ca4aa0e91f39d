#include <numbers>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/fourier.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Shape;
using ir::Value;

Expr Double(double value) { return ir::Float(value, DType::kF64); }
Expr DoubleOf(const Dim& value) { return ir::Cast(ir::Index(value), DType::kF64); }

// The real or complex x [..., m, 1 or 2] as complex [rows, length, 2], cut or filled with zeros.
Value* ComplexRows(Value* x, const Dim& length) {
  if (!IsFloat(x->dtype()) || (x->dim(-1) != 1 && x->dim(-1) != 2)) {
    throw ir::GraphError("the signal must be floats, with a last axis of 1 or 2");
  }
  Value* rows =
      ops::Reshape(ops::Cast(x, ir::ComputeType(x->dtype())),
                   {ir::ElementCount(ops::Part(x->shape(), 0, -2)), x->dim(-2), x->dim(-1)});
  return ops::Pad(rows, {0, 0, 0}, {0, length - x->dim(-2), 2 - x->dim(-1)},
                  ops::ScalarLike(rows, 0));
}

// A real signal's spectrum is symmetric, so its first half tells the rest.
Value* WholeSpectrum(Value* half, const Dim& length) {
  const auto element = [&](const auto& in, const Position& at) {
    const Expr part = in[0]({at[0], ir::Min(at[1], length - at[1]), at[2]});
    const Expr is_mirrored = ir::Less(ir::Index(length), ir::Index(2 * at[1] * at[2]));
    return ir::Select(is_mirrored, -part, part);
  };
  return half->graph->Define("mirror", {half}, {half->dtype(), {half->dim(0), length, 2}}, element);
}

// A real signal's spectrum is real at 0 and at the Nyquist frequency. Rounding errors there would
// flip the phase between pi and -pi.
Value* WithRealEnds(Value* spectrum) {
  const auto element = [&](const auto& in, const Position& at) {
    const Expr is_end = ir::Equal(ir::Index(2 * at[1] % spectrum->dim(1)), ir::Index(0));
    const Expr is_imaginary = ir::Equal(ir::Index(at[2]), ir::Index(1));
    return ir::Select(is_end & is_imaginary, ir::Literal(0, spectrum->dtype()), in[0](at));
  };
  return spectrum->graph->Define("real_ends", {spectrum}, spectrum->type, element);
}

// Along the last axis but one.
Value* Transform(Value* x, const Dim& length, bool inverse, bool onesided) {
  const Dim bins = length / 2 + 1;
  Value* rows =
      inverse && onesided ? WholeSpectrum(ComplexRows(x, bins), length) : ComplexRows(x, length);
  Value* y = ops::Dft(rows, inverse);
  if (x->dim(-1) == 1) y = WithRealEnds(y);
  if (onesided) y = inverse ? ops::Slice(y, 2, 0, 1) : ops::Slice(y, 1, 0, bins);
  const Shape shape = ops::Join(ops::Part(x->shape(), 0, -2), ops::Part(y->shape(), 1));
  return ops::Cast(ops::Reshape(y, shape), x->dtype());
}

Results Dft(Call& call) {
  Value* x = call.Input(0);
  const Dim given =
      call.OptionalInput(2) ? call.OneDim(2, "axis") : call.Int("axis", call.opset() < 20 ? 1 : -2);
  if (!given.constant()) throw ir::GraphError("an 'axis' that is no constant is not supported");
  const int axis = ops::ResolveAxis(given.offset(), x->rank());
  const int last = x->rank() - 2;
  if (axis > last)
    throw ir::GraphError("'axis' must not be the last, which holds a number's parts");
  const bool inverse = call.Flag("inverse");
  const bool onesided = call.Flag("onesided");
  Dim length = inverse && onesided ? 2 * (x->dim(axis) - 1) : x->dim(axis);
  if (call.OptionalInput(1)) length = call.Sizes(1, "dft_length").at(0);
  return ops::MoveAxis(Transform(ops::MoveAxis(x, axis, last), length, inverse, onesided), last,
                       axis);
}

Results Stft(Call& call) {
  Value* x = call.Input(0);
  // PyTorch leaves out the last axis of a real signal.
  if (x->rank() == 2) x = ops::Unsqueeze(x, {2});
  RequireRank(x, 3, "signal");
  const Dim step = call.Sizes(1, "frame_step").at(0);
  Value* window = call.OptionalInput(2);
  if (window) RequireRank(window, 1, "window");
  Dim length = window ? window->dim(0) : x->dim(1);
  if (call.OptionalInput(3)) {
    const Dim given = call.Sizes(3, "frame_length").at(0);
    if (!window) length = given;
    call.graph().RequireEqual(length, given, "the window must be as long as a frame");
  }
  call.graph().RequireLessEqual(1, step, "'frame_step' must be positive");
  call.graph().RequireLessEqual(length, x->dim(1), "the signal must be as long as a frame");

  const Shape shape = {x->dim(0), (x->dim(1) - length) / step + 1, length, x->dim(2)};
  Value* frames = ops::View("frames", x, shape, [&](const Position& at) {
    return Position{at[0], at[1] * step + at[2], at[3]};
  });
  if (window) frames = ops::Mul(frames, ops::Unsqueeze(window, {1}));
  return Transform(frames, length, /*inverse=*/false, call.Flag("onesided", true));
}

// a - b cos(t) + c cos(2 t), as t goes round once.
Value* CosineWindow(Call& call, double a, double b, double c) {
  const Dim size = call.Sizes(0, "size").at(0);
  const Dim period = call.Flag("periodic", true) ? size : size - 1;
  const DType dtype = call.Type("output_datatype", DType::kF32);
  return call.graph().Define("window", {}, {dtype, {size}}, [&](const auto&, const Position& at) {
    const Expr t = Double(2 * std::numbers::pi) * DoubleOf(at[0]) / DoubleOf(period);
    return Double(a) - Double(b) * ir::Call(Fn::kCos, {t}) +
           Double(c) * ir::Call(Fn::kCos, {t + t});
  });
}

Results HannWindow(Call& call) { return CosineWindow(call, 0.5, 0.5, 0); }
Results BlackmanWindow(Call& call) { return CosineWindow(call, 0.42, 0.5, 0.08); }

Results HammingWindow(Call& call) {
  if (call.opset() < 29) return CosineWindow(call, 25.0 / 46, 21.0 / 46, 0);
  return CosineWindow(call, call.Float("alpha", 0.54), call.Float("beta", 0.46), 0);
}

// Triangles whose corners are evenly spaced in log(1 + hertz / 700), and then rounded down to bins.
Results MelWeightMatrix(Call& call) {
  const Dim mels = call.Sizes(0, "num_mel_bins").at(0);
  const Dim length = call.Sizes(1, "dft_length").at(0);
  const auto number = [&](int index) {
    return ops::Cast(ops::Reshape(call.Input(index), {}), DType::kF64);
  };
  const auto corner = [&](const auto& in, const Position& at) {
    const Expr low = ir::Call(Fn::kLog1p, {in[1]({}) / Double(700)});
    const Expr high = ir::Call(Fn::kLog1p, {in[2]({}) / Double(700)});
    const Expr mel = low + (high - low) * DoubleOf(at[0]) / DoubleOf(mels + 2);
    const Expr hertz = Double(700) * ir::Call(Fn::kExpm1, {mel});
    return ir::Call(Fn::kFloor, {hertz * DoubleOf(length + 1) / in[0]({})});
  };
  Value* corners = call.graph().Define("mel_corners", {number(2), number(3), number(4)},
                                       {DType::kF64, {mels + 2}}, corner);
  const auto weight = [&](const auto& in, const Position& at) {
    const Expr bin = DoubleOf(at[0]);
    const Expr peak = in[0]({at[1] + 1});
    const Expr foot = ir::Select(ir::Less(bin, peak), in[0]({at[1]}), in[0]({at[1] + 2}));
    const Expr slope = ir::Call(Fn::kMax, {(bin - foot) / (peak - foot), Double(0)});
    return ir::Select(ir::Equal(bin, peak), Double(1),
                      ir::Select(ir::Equal(foot, peak), Double(0), slope));
  };
  const DType dtype = call.Type("output_datatype", DType::kF32);
  return call.graph().Define("mel_weights", {corners}, {dtype, {length / 2 + 1, mels}}, weight);
}

}  // namespace

Rows SignalRows() {
  return {
      {"BlackmanWindow", BlackmanWindow},   {"DFT", Dft, "`axis` must be a constant."},
      {"HammingWindow", HammingWindow},     {"HannWindow", HannWindow},
      {"MelWeightMatrix", MelWeightMatrix}, {"STFT", Stft},
  };
}

}  // namespace hvm::onnx
