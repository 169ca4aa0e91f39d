#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/codegen/decoder_views.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {

// The team depends on the vocabulary alone, so that a sum's rounding does not depend on the batch.
Schedule ScheduleSample(const fusion::Fused& fused, const Gpu& gpu) {
  constexpr int64_t kLogitsEach = 16;
  constexpr int64_t kSlotBytes = 32;
  const codegen::SampleView view(fused);
  const auto workers = static_cast<int>(std::bit_ceil<uint64_t>(view.vocabulary / kLogitsEach));
  const int threads = std::clamp(workers, 32, gpu.clusters ? 512 : 1024);
  const int blocks = gpu.clusters ? std::clamp(workers / threads, 1, kMaxCluster) : 1;

  codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
  view.AddSampler(writer, 4);
  writer.AddConstant("kBlocks", blocks);
  writer.AddConstant("kThreads", threads);
  Schedule schedule;
  Launch launch =
      FinishLaunch(writer, "sample.cuh", "Sample(problem)",
                   {view.sequences * blocks, threads, ((threads / 32) + (2 * blocks)) * kSlotBytes,
                    1024 / threads, blocks},
                   gpu, schedule);
  launch.description = absl::StrFormat("%d blocks of %d threads a sequence", blocks, threads);
  schedule.variants.push_back({.launches = {std::move(launch)}});
  return schedule;
}

}  // namespace hvm::schedule::cuda
