#include <algorithm>
#include <array>

#include "compiler/ops/axes.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {

namespace {

using ir::Dim;

// About how many elements a task reads: a few microseconds' worth.
constexpr int64_t kTaskReads = 16384;
// Each lane makes its own look-ups. With more than bicubic sampling has, as in a binary search,
// vectors gain little and take the host's compiler seconds.
constexpr int kMaxVectorLookUps = 16;

// The axes of the output's storage, shared among {volumes, planes, lines, columns}.
struct Rows {
  std::array<ir::Shape, 4> axes;

  ir::Shape Extents() const {
    ir::Shape extents;
    for (const ir::Shape& part : axes) extents.push_back(ir::ElementCount(part));
    return extents;
  }
  ir::Position Stored(const ir::Position& at) const {
    ir::Position stored;
    for (size_t i = 0; i < axes.size(); ++i)
      stored = ops::Join(stored, ir::Unflatten(at[i], axes[i]));
    return stored;
  }
};

// With as many of the axes in the columns as cost no division there.
Rows AsRows(const fusion::Fused& fused) {
  Rows rows;
  ir::Shape& outer = rows.axes.front();
  for (const int axis : fused.output().storage.order) outer.push_back(fused.output().dim(axis));
  for (int part = 3; part > 0 && !outer.empty();) {
    Rows longer = rows;
    longer.axes[part].insert(longer.axes[part].begin(), outer.back());
    longer.axes.front().pop_back();
    const ir::Position at = ir::NewPosition(longer.Extents());
    if (ir::ElementCount(rows.axes[part]) == 1 ||
        IsAffineIn(fused.ElementAt(longer.Stored(at)).value, at[part])) {
      rows.axes = longer.axes;
    } else {
      --part;
    }
  }
  return rows;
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

bool Varies(const ir::Expr& expr, const Dim& variable) {
  bool varies = false;
  const auto mentions = [&](const Dim& index) { return ir::Mentions(index, variable); };
  ir::ForEachPart(expr, [&](const ir::Expr& part) {
    varies = varies || mentions(part->dim) || std::ranges::any_of(part->position, mentions);
  });
  return varies;
}

// How many indices an element takes from data that differs from one column to the next.
int LookUps(const fusion::Fused& fused, const Rows& layout) {
  const ir::Position at = ir::NewPosition(layout.Extents());
  if (at.back().constant()) return 0;
  int count = 0;
  ir::ForEachPart(fused.ElementAt(layout.Stored(at)).value, [&](const ir::Expr& part) {
    if (part->kind == ir::ExprNode::Kind::kBind && Varies(part->args[0], at.back())) ++count;
  });
  return count;
}

}  // namespace

Schedule ScheduleElementwise(const fusion::Fused& fused) {
  const Rows layout = AsRows(fused);
  const ir::Shape shape = layout.Extents();
  const Dim rows = ir::ElementCount(ops::Part(shape, 0, -1));
  const Dim& columns = shape.back();
  const Dim block = ir::RoundUp(kTaskReads / TypicalReads(fused, rows * columns), kMaxLanes);
  const Dim block_rows = ir::Max(block / columns, 1);

  Problem problem(fused, LookUps(fused, layout) > kMaxVectorLookUps ? 1 : kMaxLanes);
  problem.AddConstant("kBlockColumns", *block.constant());
  problem.AddSize("Rows", rows);
  problem.AddSize("Planes", shape[1]);
  problem.AddSize("Lines", shape[2]);
  problem.AddSize("Columns", columns);
  problem.AddSize("BlockRows", block_rows);
  problem.AddRunWriter("Out", shape,
                       [&](const ir::Position& at) { return fused.ElementAt(layout.Stored(at)); });
  return problem.Finish({
      .header = "elementwise.hpp",
      .call = "Elementwise(problem, x, y)",
      .grid = {ir::CeilDiv(columns, block), ir::CeilDiv(rows, block_rows), 1},
      .description = "elementwise, " + ir::ToString(block) + " a task",
  });
}

}  // namespace hvm::schedule::cpu
