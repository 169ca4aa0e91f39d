#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {

namespace {

using Kind = fusion::RowView::Kind;

// The elements of a row that are held at once, and about how many a task takes.
constexpr int64_t kChunk = 4096;

std::string Algorithm(const fusion::RowView& view) {
  switch (view.kind) {
    case Kind::kSoftmax:
      return "Softmax";
    case Kind::kLogSoftmax:
      return "LogSoftmax";
    case Kind::kLayerNorm:
      return "Normalize<true>";
    case Kind::kRmsNorm:
      return "Normalize<false>";
    case Kind::kReduce:
      break;
  }
  return "Reduce<" + Combiner(view.combine) + ">";
}

}  // namespace

std::string Combiner(ir::Fn combine) {
  switch (combine) {
    case ir::Fn::kMul:
      return "Product";
    case ir::Fn::kMin:
      return "Least";
    case ir::Fn::kMax:
      return "Greatest";
    default:
      return "Sum";
  }
}

Schedule ScheduleRows(const fusion::Fused& fused) {
  const fusion::RowView view(fused);
  const ir::Dim block_rows = ir::Max(kChunk / view.columns, 1);

  Problem problem(fused);
  problem.AddType("Element", codegen::TypeName(view.dtype));
  problem.AddConstant("kChunk", kChunk);
  problem.AddReal("kEpsilon", view.epsilon);
  problem.AddSize("Rows", view.rows);
  problem.AddSize("Columns", view.columns);
  problem.AddSize("BlockRows", block_rows);
  problem.AddRunReader("X", {view.rows, view.columns}, view.x);
  if (view.kind == Kind::kReduce) {
    problem.AddWriter("Y", {{view.rows}}, view.y);
  } else {
    problem.AddRunWriter("Y", {view.rows, view.columns}, view.y);
  }
  return problem.Finish({
      .header = "rows.hpp",
      .call = "ForRows<" + Algorithm(view) + ">(problem, x, scratch)",
      .grid = {ir::CeilDiv(view.rows, block_rows), 1, 1},
      .scratch_bytes = kChunk * ByteSize(view.dtype),
      .description = "rows, " + Algorithm(view),
  });
}

}  // namespace hvm::schedule::cpu
