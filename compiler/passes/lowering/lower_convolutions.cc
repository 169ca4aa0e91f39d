#include "compiler/passes/lowering/lower_convolutions.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/axes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/views.h"
#include "compiler/ops/window.h"
#include "compiler/passes/lowering/convolution_operands.h"
#include "compiler/passes/lowering/lower_transposed_convolution.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Dim;
using ir::Position;
using ir::Shape;
using ir::Value;

// A direct convolution holds a row of a group's filter, and the inputs under it, in shared memory.
constexpr int64_t kMaxDirectChannels = 32;
constexpr int64_t kMaxDirectTaps = 16;
constexpr int64_t kMaxDirectStride = 4;
constexpr int64_t kMaxDirectSpan = 64;

class Lowering {
 public:
  // `direct` says whether the target has tensor cores for the type that the operands are stored in.
  Lowering(const ir::Node& conv, int lanes, bool direct)
      : attributes_(conv.attributes),
        x_(conv.operands[0]),
        w_(conv.operands[1]),
        window_(ops::WindowOf(conv)),
        kernel_(window_.kernel.begin(), window_.kernel.end()),
        groups_(conv.attribute<int64_t>("groups")),
        lanes_(lanes),
        direct_(direct),
        pixels_(conv.result()->shape()) {
    pixels_.erase(pixels_.begin() + 1);
  }

  // [N, spatial..., M], or null.
  Value* Lower() const {
    const bool aligned = ProveMultiple(w_->dim(1), lanes_);
    const bool in_place = aligned && !HasFixedLayout(x_);
    if (groups_ == 1 && !in_place && HasDisjointPatches()) return OverPatches();
    if (groups_ > 1 && w_->dim(1) == 1) return nullptr;

    Value* x = ops::MoveAxis(x_, 1, -1);
    if (SuitsDirect()) return Direct(x);
    Value* w = ops::MoveAxis(w_, 1, -1);
    if (groups_ > 1) return OverGroups(HasFixedLayout(x_) ? ops::Copy(x) : x, w);
    int axes = static_cast<int>(kernel_.size());
    if (!in_place && HasThinPixels()) {
      x = AlongLastAxis(x);
      w = ops::Reshape(w, ops::Join(ops::Part(w->shape(), 0, axes), {x->dim(-1)}));
      --axes;
    }
    if (!in_place) x = ops::Copy(PadToMultiple(x, -1, lanes_));
    w = PadToMultiple(w, -1, lanes_);
    return ops::Matmul(Columns(x, axes), Named(ops::SwapAxes(ops::Flatten(w, 1), 0, 1)));
  }

 private:
  bool IsUnpadded() const {
    const Shape zeros(kernel_.size(), 0);
    return window_.pads_before == zeros && window_.pads_after == zeros;
  }

  bool HasDisjointPatches() const {
    return IsUnpadded() && window_.strides == window_.kernel && ElementCount(kernel_) != 1 &&
           std::ranges::all_of(window_.dilations, [](int64_t dilation) { return dilation == 1; });
  }

  // Whether much of K would be padding, as with the three colours of an image.
  bool HasThinPixels() const {
    const Dim row = RoundUp(kernel_.back() * w_->dim(1), lanes_);
    const Dim padded = kernel_.back() * RoundUp(w_->dim(1), lanes_);
    return kernel_.size() > 1 && 3 * row.offset() <= 2 * padded.offset();
  }

  // Whether a matmul would be too narrow to pay for fetching each input once for every tap. With
  // one group, that takes several taps across and channels that need no padding.
  bool SuitsDirect() const {
    const int64_t inputs = w_->dim(1).offset();
    const int64_t outputs = w_->dim(0).offset() / groups_;
    const int64_t taps = window_.kernel.back();
    const int64_t stride = window_.strides.back();
    return direct_ && x_->dtype() == w_->dtype() && w_->constant &&
           std::max(inputs, outputs) <= kMaxDirectChannels && taps <= kMaxDirectTaps &&
           stride <= kMaxDirectStride && window_.span(x_->rank() - 3) <= kMaxDirectSpan &&
           (groups_ > 1 || (taps > stride && inputs % lanes_ == 0));
  }

  Value* Direct(Value* x) const {
    const Dim inputs = w_->dim(1);
    const auto element = [&](const auto& operands, const Position& at) {
      const Dim first = at.back() / (w_->dim(0) / groups_) * inputs;
      return ir::Reduce(ir::Fn::kAdd, ElementCount(kernel_) * inputs, [&](const Dim& k) {
        const Position tap = Unflatten(k / inputs, kernel_);
        return Read(operands[0], at, tap, first + k % inputs) *
               operands[1](ops::Join({at.back(), k % inputs}, tap));
      });
    };
    return x->graph->Define("direct_conv", {x, w_}, {x->dtype(), ops::Join(pixels_, {w_->dim(0)})},
                            element, attributes_);
  }

  Value* Named(Value* weight) const {
    weight->name = w_->name;
    return weight;
  }

  // The element of the channels-last x that `tap` of the kernel sees for the result's `pixel`.
  // The window slides along as many axes as `tap` has, from `first_axis` on.
  ir::Expr Read(const ir::Operand& x, const Position& pixel, const Position& tap,
                const Dim& channel, size_t first_axis = 0) const {
    Position from(pixel.begin(), pixel.begin() + std::ssize(pixels_));
    ir::Expr inside = ir::Bool(true);
    for (size_t axis = first_axis; axis < first_axis + tap.size(); ++axis) {
      Dim& index = from[axis + 1];
      index = index * window_.strides[axis] + tap[axis - first_axis] * window_.dilations[axis] -
              window_.pads_before[axis];
      if (window_.pads_before[axis] != 0 || window_.pads_after[axis] != 0) {
        inside = inside & InRange(index, x_->shape()[axis + 2]);
      }
    }
    from.push_back(channel);
    return If(inside, x(from), ir::Literal(0, ir::ComputeType(x.dtype)));
  }

  Value* Im2col(Value* x, Shape rows, const Dim& depth, const ir::Definition& definition) const {
    rows.push_back(depth);
    return x->graph->Define("im2col", {x}, {x->dtype(), std::move(rows)}, definition);
  }

  // x with the taps along its last spatial axis side by side, as if they were more channels.
  Value* AlongLastAxis(Value* x) const {
    const Dim channels = x->dim(-1);
    const Shape rows = ops::Join(ops::Part(x->shape(), 0, x->rank() - 2), {pixels_.back()});
    return Im2col(x, rows, kernel_.back() * channels,
                  [&](const auto& operands, const Position& at) {
                    return Read(operands[0], at, {at.back() / channels}, at.back() % channels,
                                kernel_.size() - 1);
                  });
  }

  // Over the window's first `axes`.
  Value* Columns(Value* x, int axes) const {
    const auto is_one = [](int64_t stride) { return stride == 1; };
    const Shape kernel = ops::Part(kernel_, 0, axes);
    const Dim taps = ElementCount(kernel);
    if (taps == 1 && IsUnpadded() && std::ranges::all_of(window_.strides, is_one)) return x;
    const Dim channels = x->dim(-1);
    return Im2col(x, pixels_, taps * channels, [&](const auto& operands, const Position& at) {
      return Read(operands[0], at, Unflatten(at.back() / channels, kernel), at.back() % channels);
    });
  }

  // Each element of x is in one patch, so the patches are stored, in the order that x has them.
  Value* OverPatches() const {
    const Dim taps = ElementCount(kernel_);
    const auto read = [&](const auto& operands, const Position& at) {
      return Read(operands[0], at, Unflatten(at.back() % taps, kernel_), at.back() / taps);
    };
    Value* patches = Im2col(ops::MoveAxis(x_, 1, -1), pixels_, taps * x_->dim(1), read);
    Value* w = PadToMultiple(ops::Flatten(w_, 1), -1, lanes_);
    return ops::Matmul(ops::Copy(PadToMultiple(patches, -1, lanes_)),
                       Named(ops::SwapAxes(w, 0, 1)));
  }

  Value* OverGroups(Value* x, Value* w) const {
    const Dim channels = w->dim(-1);
    const Dim depth = ElementCount(kernel_) * channels;
    const auto read = [&](const auto& operands, const Position& at) {
      return Read(operands[0], Unflatten(at[1], pixels_), Unflatten(at[2] / channels, kernel_),
                  at[0] * channels + at[2] % channels);
    };
    Value* columns = Im2col(x, {groups_, ElementCount(pixels_)}, depth, read);
    Value* weight = ops::SwapAxes(ops::Reshape(w, {groups_, w->dim(0) / groups_, depth}), 1, 2);
    Shape shape = pixels_;
    shape.push_back(w->dim(0));
    return ops::Reshape(ops::SwapAxes(ops::Matmul(columns, Named(weight)), 0, 1), shape);
  }

  ir::Attributes attributes_;
  Value* x_;
  Value* w_;
  ops::Window window_;
  Shape kernel_;
  int64_t groups_;
  int lanes_;
  bool direct_;
  Shape pixels_;  // The result's shape without its channels.
};

bool SuitsMatmul(const ir::Node& conv) {
  const Value* x = conv.operands[0];
  const Value* w = conv.operands[1];
  const bool is_of_bytes = x->dtype() != w->dtype();
  return (is_of_bytes || ir::ComputeType(x->dtype()) == DType::kF32) && StaticShape(w->shape()) &&
         x->dim(1).constant() && ElementCount(w->shape()) != 0;
}

// The CPU reads runs of adjacent inputs in place, and a few channels are too short a run. With the
// padding written out, a whole row of the filter is one.
const ir::Node& WithLongRuns(const ir::Node& conv) {
  constexpr int64_t kFewChannels = 8;
  Value* x = conv.operands[0];
  const ops::Window window = ops::WindowOf(conv);
  if (conv.attribute<int64_t>("groups") != 1 || x->dim(1).offset() >= kFewChannels ||
      window.kernel.back() == 1 || window.dilations.back() != 1) {
    return conv;
  }
  const ops::Padded padded = ops::PadForWindow(x, window, ops::ScalarLike(x, 0));
  if (padded.x == x) return conv;
  const Value* same = ops::Conv(ops::Copy(padded.x), conv.operands[1], padded.window, 1);
  return same->type == conv.result()->type && same->producer ? *same->producer : conv;
}

}  // namespace

std::unique_ptr<ir::Graph> LowerConvolutions(const ir::Graph& graph, const Options& options) {
  return RewriteValues(graph, [&](Value* value) -> Value* {
    const ir::Node& conv = *value->producer;
    const bool transposed = conv.op == "conv_transpose";
    if ((conv.op != "conv" && !transposed) || !SuitsMatmul(conv)) return nullptr;
    const DType stored = options.dtype.value_or(value->dtype());
    const int lanes = options.sm != 0 ? 16 / ByteSize(stored) : 1;
    const bool direct = options.sm >= 80 && IsHalf(stored);
    Value* lowered =
        transposed ? LowerTransposedConvolution(conv, lanes)
                   : Lowering(options.sm == 0 ? WithLongRuns(conv) : conv, lanes, direct).Lower();
    return lowered != nullptr ? ops::MoveAxis(lowered, -1, 1) : nullptr;
  });
}

}  // namespace hvm::passes
