#include <algorithm>

#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {

namespace {

// The keys that are scored at once.
constexpr int64_t kKeys = 64;

}  // namespace

Schedule ScheduleAttention(const fusion::Fused& fused, const Registers& registers) {
  const fusion::AttentionView view(fused);
  const int vectors = ir::ProveLessEqual(view.queries, registers.lanes) ? 1 : 2;
  const int queries = vectors * registers.lanes;
  const int64_t features = (std::max<int64_t>({view.head_size, view.value_size, 1}) + 1) / 2 * 2;
  const auto extents = [&](const ir::Dim& rows, const ir::Dim& columns) {
    return ir::Shape{view.batches, view.heads, rows, columns};
  };

  Problem problem(fused, queries);
  problem.AddConstant("kLanes", registers.lanes);
  problem.AddConstant("kVectors", vectors);
  problem.AddConstant("kTileRows", registers.count / 2 / vectors);
  problem.AddConstant("kKeys", kKeys);
  problem.AddConstant("kHeadSize", view.head_size);
  problem.AddConstant("kValueSize", view.value_size);
  problem.AddConstant("kFeatures", features);
  problem.AddConstant("kCausal", view.causal);
  problem.AddConstant("kBiased", view.bias != nullptr);
  problem.AddReal("kScale", view.scale);
  problem.AddSize("Queries", view.queries);
  problem.AddSize("Keys", view.keys);
  problem.AddRunReader("Q", extents(view.queries, view.head_size), view.q);
  problem.AddRunReader("K", extents(view.keys, view.head_size), view.k);
  problem.AddRunReader("V", extents(view.keys, view.value_size), view.v);
  if (view.bias) {
    problem.AddRunReader("Bias", extents(view.keys, view.queries), [&](const ir::Position& at) {
      return view.bias({at[0], at[1], at[3], at[2]});
    });
  }
  problem.AddRunWriter("Out", extents(view.queries, view.value_size), view.out);

  const int64_t scratch_floats = (2 * features + kKeys + 2) * queries + kKeys * features;
  return problem.Finish({
      .header = "attention.hpp",
      .call = "Attention(problem, x, y, z, scratch)",
      .grid = {ir::CeilDiv(view.queries, queries), view.heads, view.batches},
      .scratch_bytes = scratch_floats * ByteSize(DType::kF32),
      .description = "attention, " + std::to_string(queries) + " queries a task",
  });
}

}  // namespace hvm::schedule::cpu
