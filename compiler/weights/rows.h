// Rearranges the rows of weights, as merging projections and stacking experts do. A row runs along
// the last axis, and is one output's weights. Quantised rows stay quantised.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "compiler/ir/constant.h"

namespace hvm::weights {

// From a row of the result to a row of the parts, which are numbered one part after another.
// Several threads call it at once.
using RowOrder = std::function<int64_t(int64_t row)>;

// The pending tensor of `shape`, from the rows of that length in the `parts`, which have one type
// of element. With no `order`, it has them as they come.
//
// It knows its rows' codes (RowsOf) if each part does, and one format holds them all exactly.
ir::ConstantPtr PickRows(const std::vector<ir::ConstantPtr>& parts, const ir::Shape& shape,
                         RowOrder order = nullptr);

// Column j of the result is the matrix's column order[j].
ir::ConstantPtr PickColumns(const ir::ConstantPtr& matrix, const std::vector<int32_t>& order);

// A matrix whose rows are quantised in groups that are no runs, as with GPTQ's act-order. It reads
// as floats. A layer that wants the codes puts its inputs in `order`, and multiplies by `sorted`.
struct Shuffled : ir::Constant {
  // Column j of `sorted` is this matrix's column order[j].
  Shuffled(const ir::ConstantPtr& sorted, std::vector<int32_t> order);

  ir::ConstantPtr sorted;
  std::vector<int32_t> order;
};

}  // namespace hvm::weights
