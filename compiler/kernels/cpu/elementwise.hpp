// Computes each element of the output by its definition. The output's storage is seen as
// [volumes, planes, lines, columns], and a task takes a block of the rows that the first three
// make. It counts through those, so that an image's pixel costs no division.
#pragma once

#include "compiler/kernels/cpu/run.hpp"

namespace hvm::kernel {

template <typename P>
HVM_INLINE void Elementwise(const P& problem, i64 column_block, i64 row_block) {
  const i64 column = column_block * P::kBlockColumns;
  const int columns = StepSize(column, P::kBlockColumns, problem.Columns());
  const i64 row = row_block * problem.BlockRows();
  i64 line = Remainder<i64>(row, problem.Lines());
  i64 plane = Remainder<i64>(Quotient<i64>(row, problem.Lines()), problem.Planes());
  i64 volume = Quotient<i64>(Quotient<i64>(row, problem.Lines()), problem.Planes());
  for (i64 left = StepSize(row, problem.BlockRows(), problem.Rows()); left > 0; line = 0) {
    const i64 end = Min<i64>(line + left, problem.Lines());
    left -= end - line;
#pragma GCC unroll 1
    for (; line < end; ++line)
      HVM_RUNS(P, Out)::Compute(problem, column, columns, volume, plane, line);
    if (++plane == problem.Planes()) {
      plane = 0;
      ++volume;
    }
  }
}

}  // namespace hvm::kernel
