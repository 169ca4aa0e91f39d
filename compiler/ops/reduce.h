// Reductions.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// "reduce": one ir::Reduce over all of `axes`, which `keep` leaves in the shape as ones. Over no
// axes it is x. Attributes: "combine" (string: "Add", "Mul", "Min" or "Max"), "axes"
// (vector<int64_t>, ascending and not negative) and "keep" (int64_t).
ir::Value* Reduce(ir::Fn combine, ir::Value* x, const std::vector<int64_t>& axes, bool keep);

// A "reduce" by Add, then a "div" by the count. Both are in a wider type if there is one, since the
// sum may overflow where the mean does not. The mean of no elements is 0.
ir::Value* Mean(ir::Value* x, const std::vector<int64_t>& axes, bool keep);

// The i64 index of the first, or the last, element that is the kMin or the kMax along `axis`.
ir::Value* ArgReduce(ir::Fn combine, ir::Value* x, int axis, bool keep, bool last);

// "accumulate": running results, without the element itself if `exclusive`, from the end if
// `reverse`. Each of n elements takes up to 256 + n / 65,536 steps.
ir::Value* Accumulate(ir::Fn combine, ir::Value* x, int axis, bool exclusive, bool reverse);
ir::Value* CumSum(ir::Value* x, int axis, bool exclusive, bool reverse);
// The logarithms of the running sums of exponentials, in as many steps as Accumulate.
ir::Value* LogCumSumExp(ir::Value* x, int axis);

// What to subtract before taking exponentials: the greatest element, unless that is infinite.
ir::Expr ShiftFor(const ir::Expr& greatest);

}  // namespace hvm::ops
