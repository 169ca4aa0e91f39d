// Softmax and norms along any axes, as views around the anchors.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ops {

ir::Value* SoftmaxAlong(ir::Value* x, int axis);
ir::Value* LogSoftmaxAlong(ir::Value* x, int axis);

// Over all the axes from `first_axis` on: (x - mean) / sqrt(variance + epsilon), and
// x / sqrt(mean(x * x) + epsilon).
ir::Value* Standardize(ir::Value* x, int first_axis, double epsilon);
ir::Value* DivideByRms(ir::Value* x, int first_axis, double epsilon);

// Both keep `axes` as ones.
struct Moments {
  ir::Value* mean;
  ir::Value* variance;
};
Moments MomentsOf(ir::Value* x, const std::vector<int64_t>& axes);

}  // namespace hvm::ops
