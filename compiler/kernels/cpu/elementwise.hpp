// Computes each element of the output by its definition. The output's storage is seen as a matrix,
// and a task takes a block of it.
#pragma once

#include "compiler/kernels/cpu/run.hpp"

namespace hvm::kernel {

template <typename P>
HVM_INLINE void Elementwise(const P& problem, i64 column_block, i64 row_block) {
  const i64 first_row = row_block * problem.BlockRows();
  const i64 end_row = first_row + StepSize(first_row, problem.BlockRows(), problem.Rows());
  const i64 column = column_block * P::kBlockColumns;
  const int columns = StepSize(column, P::kBlockColumns, problem.Columns());
  for (i64 row = first_row; row < end_row; ++row) {
    HVM_RUNS(P, Out)::Compute(problem, column, columns, row);
  }
}

}  // namespace hvm::kernel
