#include "compiler/passes/lowering/lower_transposed_convolution.h"

#include <vector>

#include "compiler/ops/anchors.h"
#include "compiler/ops/views.h"
#include "compiler/ops/window.h"
#include "compiler/passes/lowering/convolution_operands.h"
#include "compiler/passes/match.h"

namespace hvm::passes {
namespace {

using ir::Dim;
using ir::Position;
using ir::Shape;
using ir::Value;

// The result's element at cell * stride + phase is row `cell` of that phase's product.
class ByPhase {
 public:
  explicit ByPhase(const ir::Node& conv)
      : w_(conv.operands[1]),
        window_(ops::WindowOf(conv)),
        size_(ops::Part(conv.result()->shape(), 2)),
        groups_(conv.attribute<int64_t>("groups")),
        filters_(w_->dim(1)),
        strides_(window_.strides.begin(), window_.strides.end()),
        taps_(ops::TapsPerPhase(window_)),
        cells_{conv.result()->dim(0)} {
    for (int axis = 0; axis < Axes(); ++axis) {
      cells_.push_back(CeilDiv(size_[axis], strides_[axis]));
    }
    const Shape none(Axes(), 1);
    batch_phases_ = PhasesShareInputs() ? none : strides_;
    column_phases_ = PhasesShareInputs() ? strides_ : none;
  }

  // x is channels-last, perhaps with channels of zeros added.
  Value* Lower(Value* x) const {
    return Interleave(ops::Matmul(Inputs(x), Weights(x->dim(-1) / groups_)));
  }

 private:
  int Axes() const { return static_cast<int>(strides_.size()); }
  Shape Batch() const { return ops::Join({groups_}, batch_phases_); }

  bool PhasesShareInputs() const {
    for (int axis = 0; axis < Axes(); ++axis) {
      const int64_t stride = window_.strides[axis];
      const bool whole = window_.dilations[axis] == 1 && window_.kernel[axis] % stride == 0;
      if (stride > 1 && !(whole && ProveMultiple(window_.pads_before[axis], stride))) return false;
    }
    return true;
  }

  // [batch, cells, taps x channels]
  Value* Inputs(Value* x) const {
    const Dim channels = x->dim(-1) / groups_;
    const auto element = [&](const auto& in, const Position& at) {
      const Position batch = Unflatten(at[0], Batch());
      const Position cell = Unflatten(at[1], cells_);
      Position place = ops::Part(batch, 1);
      for (int axis = 0; axis < Axes(); ++axis) {
        place[axis] = place[axis] + cell[axis + 1] * strides_[axis];
      }
      const ops::TransposedTap tap =
          ops::TransposedTapAt(window_, place, Unflatten(at[2] / channels, taps_));
      Position from = ops::Join({cell[0]}, tap.in_x);
      from.push_back(batch[0] * channels + at[2] % channels);
      return If(tap.exists & ops::Inside(tap.in_x, ops::Part(x->shape(), 1, -1)), in[0](from),
                ir::Float(0));
    };
    const Shape shape = {ElementCount(Batch()), ElementCount(cells_),
                         ElementCount(taps_) * channels};
    return x->graph->Define("im2col", {x}, {x->dtype(), shape}, element);
  }

  // [batch, taps x channels, column phases x filters]
  Value* Weights(const Dim& channels) const {
    const auto element = [&](const auto& in, const Position& at) {
      const Position batch = Unflatten(at[0], Batch());
      Position phase = Unflatten(at[2] / filters_, column_phases_);
      for (int axis = 0; axis < Axes(); ++axis) phase[axis] = phase[axis] + batch[axis + 1];
      const ops::TransposedTap tap =
          ops::TransposedTapAt(window_, phase, Unflatten(at[1] / channels, taps_));
      const Dim channel = batch[0] * channels + at[1] % channels;
      return If(tap.exists & InRange(channel, w_->dim(0)),
                in[0](ops::Join({channel, at[2] % filters_}, tap.in_kernel)), ir::Float(0));
    };
    const Shape shape = {ElementCount(Batch()), ElementCount(taps_) * channels,
                         ElementCount(column_phases_) * filters_};
    Value* weights = ForceFold(w_->graph->Define("phases", {w_}, {w_->dtype(), shape}, element));
    weights->name = w_->name;
    return weights;
  }

  // From [groups, batch phases..., N, cells..., column phases..., filters].
  Value* Interleave(Value* product) const {
    const int images = 1 + Axes();
    std::vector<int64_t> order = {images};
    Shape whole = {cells_[0]};
    for (int axis = 1; axis <= Axes(); ++axis) {
      order.insert(order.end(), {images + axis, axis, images + Axes() + axis});
      whole.push_back(cells_[axis] * strides_[axis - 1]);
    }
    order.insert(order.end(), {0, images + 2 * Axes() + 1});
    whole.push_back(groups_ * filters_);
    const Shape apart =
        ops::Join(ops::Join(Batch(), cells_), ops::Join(column_phases_, {filters_}));
    Value* y = ops::Reshape(ops::Transpose(ops::Reshape(product, apart), order), whole);
    for (int axis = 0; axis < Axes(); ++axis) y = ops::Slice(y, axis + 1, 0, size_[axis]);
    return y;
  }

  Value* w_;
  ops::Window window_;
  Shape size_;  // Of the result's spatial axes.
  int64_t groups_;
  Dim filters_;  // In a group.
  Shape strides_;
  Shape taps_;
  Shape cells_;                         // [N, spatial...]
  Shape batch_phases_, column_phases_;  // One is the strides, and the other all 1.
};

}  // namespace

Value* LowerTransposedConvolution(const ir::Node& conv, int lanes) {
  Value* x = conv.operands[0];
  const int64_t groups = conv.attribute<int64_t>("groups");
  const bool depthwise = groups > 1 && x->dim(1) == groups;
  if (depthwise || !StaticShape(ops::WindowOf(conv).pads_before)) return nullptr;
  Value* last = PadToMultiple(ops::MoveAxis(x, 1, -1), -1, groups == 1 ? lanes : 1);
  const bool in_place = !HasFixedLayout(x) && last->dim(-1) == x->dim(1);
  return ByPhase(conv).Lower(in_place ? last : ops::Copy(last));
}

}  // namespace hvm::passes
