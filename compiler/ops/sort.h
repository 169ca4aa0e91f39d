// Sorting by counting: an element's place is the number of elements that come before it. All of it
// runs in parallel, but the work is quadratic in the length of the axis.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::ops {

// The i64 indices of the first `count` elements along `axis`, in sorted order. The sort is stable,
// and NaN is greater than every number.
ir::Value* ArgSort(ir::Value* x, int axis, const ir::Dim& count, bool descending);

// For each row of a matrix, the i64 index of the first row that equals it.
ir::Value* FirstEqualRow(ir::Value* rows);
// For each row of a matrix, how many rows are lexicographically less, as i64.
ir::Value* CountLesserRows(ir::Value* rows);

}  // namespace hvm::ops
