#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/expert_views.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {

Schedule ScheduleRoute(const fusion::Fused& fused, const Gpu& gpu) {
  constexpr int kChoosingThreads = 128;
  constexpr int kLoneThreads = 512;  // Of a block that sorts.
  // Two turns of its warps take less time than another launch.
  constexpr int64_t kTokensInOneBlock = 2 * kLoneThreads / 32;
  const ir::Node& route = fused.root();
  const ir::Dim& tokens = route.result()->dim(0);
  const int64_t count_bytes = route.results.back()->dim(0).offset() * ByteSize(DType::kI32);

  Schedule schedule;
  const auto build = [&](const char* stage, const char* description, const Geometry& geometry) {
    codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
    codegen::AddRouter(writer, route);
    Launch launch = FinishLaunch(writer, "routing.cuh",
                                 absl::StrCat(stage, "<", geometry.threads, ">(problem)"), geometry,
                                 gpu, schedule);
    launch.description = description;
    return launch;
  };
  const Geometry alone = {1, kLoneThreads, count_bytes};
  const Geometry spread = {ir::CeilDiv(tokens, kChoosingThreads / 32), kChoosingThreads};
  schedule.variants = {
      {tokens, kTokensInOneBlock, {build("RouteInOneBlock", "top-k and counting sort", alone)}},
      {tokens,
       ir::kUnbounded,
       {build("ChooseExperts", "top-k", spread), build("SortRows", "counting sort", alone)}}};
  return schedule;
}

}  // namespace hvm::schedule::cuda
