// The problems of "arg_sort" and "last_update", which are the same on either target.
#pragma once

#include "compiler/codegen/problem_writer.h"

namespace hvm::codegen {

struct SortView {
  explicit SortView(const fusion::Fused& fused);

  // Adds what kernels/common/ranked.hpp describes.
  void AddRows(ProblemWriter& writer) const;
  // For a Ranked of each element.
  ir::Dim RankedBytes() const;

  const fusion::Fused& fused;
  ir::Dim rows, size, count;
};

struct LastUpdateView {
  explicit LastUpdateView(const fusion::Fused& fused);

  // Adds Places() and `last`, which are the result, and Updates(), Place(update) and Step(update):
  // where in the result each lands, and its index along the axis.
  void AddUpdates(ProblemWriter& writer) const;

  const fusion::Fused& fused;
  ir::Dim places, updates;
};

}  // namespace hvm::codegen
