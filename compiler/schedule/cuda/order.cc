// The schedules of "arg_sort" and "last_update".
#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/order_views.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

constexpr int kOrderThreads = 256;
constexpr int64_t kShortRun = 64;
constexpr int64_t kLongRun = 1024;
constexpr int64_t kFanIn = 8;
constexpr int64_t kLargestRanked = 16;

// A variant for each number of merges that a row may need.
class SortScheduler {
 public:
  SortScheduler(const fusion::Fused& fused, const Gpu& gpu) : gpu_(gpu), view_(fused) {}

  Schedule Run() && {
    const int64_t longest =
        std::min<int64_t>(ir::BoundsOf(view_.size).max, std::numeric_limits<int32_t>::max());
    // Launches pass their runs from one buffer to the other and back.
    for (const int64_t without : {kLongRun, kLongRun * kFanIn}) {
      schedule_.scratch_bytes.push_back(view_.RankedBytes() *
                                        ir::Min(view_.size / (without + 1), 1));
    }
    const auto fitted = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(longest)));
    schedule_.variants.push_back({view_.size, kShortRun, {SortRuns(std::min(fitted, kShortRun))}});
    std::vector<Launch> launches = {SortRuns(std::min(fitted, kLongRun))};
    for (int64_t run = kLongRun;; run *= kFanIn) {
      schedule_.variants.push_back({view_.size, run, launches});
      if (run >= longest) return std::move(schedule_);
      launches.push_back(MergeRuns(run, static_cast<int>(launches.size() % 2)));
    }
  }

 private:
  Launch SortRuns(int64_t run) {
    const int threads = std::max(kOrderThreads, static_cast<int>(run / 2));
    const int64_t slots = int64_t{2} * threads;
    const ir::Dim runs = ir::CeilDiv(view_.size, run);
    codegen::ProblemWriter writer(view_.fused, codegen::IndexWidth::kNarrow);
    view_.AddRows(writer);
    writer.AddConstant("kThreads", threads);
    writer.AddConstant("kRun", run);
    writer.AddField("run", run);
    writer.AddPointer("to", DType::kU8, Scratch{0});
    const Geometry geometry = {ir::CeilDiv(view_.rows * runs, slots / run), threads,
                               slots * kLargestRanked};
    Launch launch =
        FinishLaunch(writer, "order.cuh", "Sorter(problem).SortRuns()", geometry, gpu_, schedule_);
    launch.description = absl::StrCat("sort runs of ", run);
    return launch;
  }

  // Its sizes are arguments, so that every merge is the same kernel.
  Launch MergeRuns(int64_t run, int to) {
    const ir::Dim items = view_.rows * ir::CeilDiv(view_.size, run) * ir::Min(view_.count, run);
    codegen::ProblemWriter writer(view_.fused, codegen::IndexWidth::kNarrow);
    view_.AddRows(writer);
    writer.AddConstant("kThreads", kOrderThreads);
    writer.AddConstant("kFanIn", kFanIn);
    writer.AddField("run", run);
    writer.AddField("items", items);
    writer.AddPointer("from", DType::kU8, Scratch{1 - to});
    writer.AddPointer("to", DType::kU8, Scratch{to});
    Launch launch =
        FinishLaunch(writer, "order.cuh", "Sorter(problem).MergeRuns()",
                     {ir::CeilDiv(items, kOrderThreads), kOrderThreads}, gpu_, schedule_);
    launch.description = absl::StrCat("merge runs of ", run);
    return launch;
  }

  const Gpu& gpu_;
  codegen::SortView view_;
  Schedule schedule_;
};

}  // namespace

Schedule ScheduleArgSort(const fusion::Fused& fused, const Gpu& gpu) {
  return SortScheduler(fused, gpu).Run();
}

Schedule ScheduleLastUpdate(const fusion::Fused& fused, const Gpu& gpu) {
  const codegen::LastUpdateView view(fused);
  Schedule schedule;
  const auto build = [&](const char* call, const ir::Dim& threads, const char* description) {
    codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
    view.AddUpdates(writer);
    writer.AddConstant("kThreads", kOrderThreads);
    Launch launch =
        FinishLaunch(writer, "order.cuh", call,
                     {ir::CeilDiv(threads, kOrderThreads), kOrderThreads}, gpu, schedule);
    launch.description = description;
    return launch;
  };
  schedule.variants.push_back(
      {.launches = {build("ClearPlaces(problem)", view.places, "clear places"),
                    build("ClaimPlaces(problem)", view.updates, "claim places")}});
  return schedule;
}

}  // namespace hvm::schedule::cuda
