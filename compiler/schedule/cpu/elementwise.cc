#include <algorithm>

#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {

namespace {

using ir::Dim;

// About how many elements a task reads: a few microseconds' worth.
constexpr int64_t kTaskReads = 16384;

// The output's storage as {rows, columns}, with rows as long as they can be at no cost.
ir::Shape AsMatrix(const fusion::Fused& fused) {
  ir::Shape outer;
  for (const int axis : fused.output().storage.order) outer.push_back(fused.output().dim(axis));
  Dim columns = 1;
  while (!outer.empty()) {
    const ir::Shape rest(outer.begin(), outer.end() - 1);
    const Dim longer = columns * outer.back();
    const Dim row = Dim::Variable("row", ir::ElementCount(rest));
    const Dim column = Dim::Variable("column", longer);
    if (columns != 1 && !IsAffineIn(fused.Element(row * longer + column).value, column)) break;
    outer = rest;
    columns = longer;
  }
  return {ir::ElementCount(outer), columns};
}

int64_t TypicalReads(const fusion::Fused& fused, const Dim& count) {
  int64_t reads = 1;
  ir::ForEachPart(fused.Element(Dim::Variable("offset", count)).value, [&](const ir::Expr& part) {
    if (part->kind != ir::ExprNode::Kind::kReduce || part->dim.atom() == nullptr) return;
    reads = std::min(reads * std::clamp<int64_t>(ir::Typical(part->dim.atom()->a), 1, kTaskReads),
                     kTaskReads);
  });
  return reads;
}

}  // namespace

Schedule ScheduleElementwise(const fusion::Fused& fused) {
  const ir::Shape matrix = AsMatrix(fused);
  const Dim& rows = matrix[0];
  const Dim& columns = matrix[1];
  const Dim block = ir::RoundUp(kTaskReads / TypicalReads(fused, rows * columns), kMaxLanes);
  const Dim block_rows = ir::Max(block / columns, 1);

  Problem problem(fused);
  problem.AddConstant("kBlockColumns", *block.constant());
  problem.AddSize("Rows", rows);
  problem.AddSize("Columns", columns);
  problem.AddSize("BlockRows", block_rows);
  problem.AddRunWriter("Out", matrix, [&](const ir::Position& at) {
    return fused.Element(at[0] * columns + at[1]);
  });
  return problem.Finish({
      .header = "elementwise.hpp",
      .call = "Elementwise(problem, x, y)",
      .grid = {ir::CeilDiv(columns, block), ir::CeilDiv(rows, block_rows), 1},
      .description = "elementwise, " + ir::ToString(block) + " a task",
  });
}

}  // namespace hvm::schedule::cpu
