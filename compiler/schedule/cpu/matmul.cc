#include <algorithm>

#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cpu/quantized_weight.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {

namespace {

using ir::Dim;

// A task's block of A, and its sums, fit in a 256 KB second-level cache.
constexpr int64_t kMaxRows = 72;
constexpr int64_t kMaxColumns = 256;
constexpr int64_t kMaxDepth = 256;
constexpr int64_t kRowPadding = 16;
// Wider blocks copy A less often, but are used only while they leave this many tasks.
constexpr int64_t kEnoughTasks = 16;

struct Tile {
  int rows;
  int vectors;
  int width;
};

// The sums take three quarters of the registers: 6 rows of 2 out of 16, or 6 of 4 out of 32.
// A narrower and taller tile is for an N that it fits better.
Tile ChooseTile(const Dim& n, const Registers& registers) {
  int vectors = registers.count / 8;
  if (const auto columns = n.constant()) {
    const auto padded = [&](int count) { return Typical(ir::RoundUp(n, count * registers.lanes)); };
    const int fewest = *columns <= registers.lanes ? 1 : 2;
    for (int fewer = vectors - 1; fewer >= fewest; --fewer) {
      if (8 * padded(fewer) <= 7 * padded(vectors)) vectors = fewer;
    }
  }
  return {std::min(12, registers.count * 3 / 4 / vectors), vectors, vectors * registers.lanes};
}

// Steps of equal size, so that the last is not a short one.
int64_t ChooseDepth(const Dim& k, int multiple) {
  if (!k.constant()) return kMaxDepth;
  const Dim depth = ir::Max(k, 1);
  return Typical(ir::RoundUp(ir::CeilDiv(depth, ir::CeilDiv(depth, kMaxDepth)), multiple));
}

// [batch..., k, n] as [batch..., panel, k, width]. The last panel repeats the last column.
Packed PackPanels(const ir::Value& weight, int width) {
  const Dim& n = weight.dim(-1);
  ir::Shape shape(weight.shape().begin(), weight.shape().end() - 2);
  shape.insert(shape.end(), {ir::CeilDiv(n, width), weight.dim(-2), width});

  const ir::Position at = ir::NewPosition(shape);
  const auto panel = at.end() - 3;
  ir::Position from(at.begin(), panel);
  from.insert(from.end(), {panel[1], ir::Min(panel[0] * width + panel[2], n - 1)});
  return {&weight, "panels of " + std::to_string(width),
          ir::Evaluate({weight.storage.dtype, shape}, {at, ir::Load(0, weight.dtype(), from)},
                       {weight.constant}),
          [width](const Dim& k, const Dim& column) {
            return ir::Position{column / width, k, column % width};
          }};
}

}  // namespace

Schedule ScheduleMatmul(const fusion::Fused& fused, const Registers& registers) {
  const fusion::MatmulView view(fused);
  const Tile tile = ChooseTile(view.n, registers);
  const int64_t depth = ChooseDepth(view.k, view.quantized ? weights::kGroupSize : kMaxLanes);
  const int64_t max_panels = kMaxColumns / tile.width;

  const Dim panels = ir::CeilDiv(view.n, tile.width);
  const Dim row_blocks = ir::CeilDiv(view.m, kMaxRows);
  const Dim block_rows = ir::RoundUp(ir::CeilDiv(view.m, row_blocks), tile.rows);
  const Dim spare_panels = view.batches * row_blocks * panels / kEnoughTasks;
  const Dim block_panels = ir::Min(ir::Max(spare_panels, 1), max_panels);

  Problem problem(fused, codegen::Lanes(tile.width, kMaxLanes));
  problem.AddConstant("kLanes", registers.lanes);
  problem.AddConstant("kVectors", tile.vectors);
  problem.AddConstant("kTileRows", tile.rows);
  problem.AddConstant("kDepth", depth);
  problem.AddConstant("kMaxRows", kMaxRows);
  problem.AddConstant("kMaxPanels", max_panels);
  problem.AddSize("M", view.m);
  problem.AddSize("N", view.n);
  problem.AddSize("K", view.k);
  problem.AddSize("Panels", panels);
  problem.AddSize("BlockRows", block_rows);
  problem.AddSize("BlockPanels", block_panels);
  const ir::Shape a_extents = {view.batches, view.m, view.k};
  problem.AddConstant("kGathersA", !problem.AffineLanes(a_extents, view.a));
  problem.AddRunReader("A", a_extents, view.a);
  if (view.quantized) {
    AddQuantizedWeight(problem, view, tile.width);
  } else if (view.weight != nullptr) {
    problem.AddConstant("kWeightIsBatched", view.weight->rank() > 2);
    problem.AddPointer("weight", view.weight->storage.dtype, PackPanels(*view.weight, tile.width));
  } else {
    problem.AddRunReader("B", {view.batches, view.k, view.n}, view.b);
  }
  problem.AddRunWriter("C", {view.batches, view.m, view.n}, view.c);

  const int64_t scratch_floats =
      kMaxRows * (depth + kRowPadding) + (depth + max_panels * kMaxRows) * tile.width;
  return problem.Finish({
      .header = "matmul.hpp",
      .call = "Matmul<Problem>::Run(problem, x, y, z, scratch)",
      .grid = {row_blocks, ir::CeilDiv(panels, block_panels), view.batches},
      .scratch_bytes = scratch_floats * ByteSize(DType::kF32),
      .description = "fma " + std::to_string(tile.rows) + "x" + std::to_string(tile.width) + "x" +
                     std::to_string(depth),
  });
}

}  // namespace hvm::schedule::cpu
