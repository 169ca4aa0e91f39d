// The schedules of the anchors that only a decoder has.
#include <utility>

#include "compiler/codegen/decoder_views.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {
namespace {

// The keys that are scored at once.
constexpr int64_t kPagedKeys = 48;

Launch BuildAppend(const codegen::PagedAttentionView& view) {
  Problem problem(view.fused);
  view.AddPages(problem);
  problem.AddRunReader("K", view.key_extents(), view.k);
  problem.AddRunReader("V", view.key_extents(), view.v);
  Schedule schedule = problem.Finish({
      .header = "paged_attention.hpp",
      .call = "Append(problem, x)",
      .grid = {view.tokens, 1, 1},
      .description = "append",
  });
  Launch& launch = schedule.variants.front().launches.front();
  launch.kernel.name = "append_to_cache";
  return std::move(launch);
}

}  // namespace

Schedule SchedulePagedAttention(const fusion::Fused& fused, const Registers& registers) {
  const codegen::PagedAttentionView view(fused);
  const int vectors = view.ragged || view.group > registers.lanes ? 2 : 1;
  const int queries = vectors * registers.lanes;

  Problem problem(fused);
  view.AddPages(problem);
  problem.AddConstant("kLanes", registers.lanes);
  problem.AddConstant("kVectors", vectors);
  problem.AddConstant("kTileRows", registers.count / 4);
  problem.AddConstant("kKeys", kPagedKeys);
  problem.AddConstant("kValueSize", view.head_size);
  problem.AddConstant("kFeatures", view.head_size);
  problem.AddRunReader("Q", view.query_extents(), view.q);
  problem.AddRunWriter("Out", view.query_extents(), view.out);

  const int64_t scratch_floats =
      (2 * view.head_size + kPagedKeys + 2) * queries + kPagedKeys * view.head_size;
  Schedule schedule = problem.Finish({
      .header = "paged_attention.hpp",
      .call = "PagedAttention(problem, x, y, scratch)",
      .grid = {view.kv_heads, view.Tiles(queries), 1},
      .scratch_bytes = scratch_floats * ByteSize(DType::kF32),
      .description = "paged attention, " + std::to_string(queries) + " queries a task",
  });
  std::vector<Launch>& launches = schedule.variants.front().launches;
  launches.insert(launches.begin(), BuildAppend(view));
  return schedule;
}

Schedule ScheduleSample(const fusion::Fused& fused) {
  const codegen::SampleView view(fused);
  Problem problem(fused);
  view.AddSampler(problem, kMaxLanes);
  return problem.Finish({
      .header = "sample.hpp",
      .call = "Sample(problem, x)",
      .grid = {view.sequences, 1, 1},
      .description = "a task for each sequence",
  });
}

}  // namespace hvm::schedule::cpu
