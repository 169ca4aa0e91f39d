#include <utility>

#include "compiler/codegen/custom_problem.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {

Schedule ScheduleCustom(const fusion::Fused& fused) {
  constexpr int64_t kFibreBytes = int64_t{64} << 10;  // The size of a Fibre in thread_block.hpp.
  const codegen::CustomProblem problem(fused);
  Schedule schedule;
  Launch launch = problem.Build(problem.choices().front(), /*gpu=*/false, schedule);
  launch.kernel.shared_bytes = std::exchange(launch.kernel.threads, 1) * kFibreBytes;
  schedule.variants.push_back({.launches = {std::move(launch)}});
  return schedule;
}

}  // namespace hvm::schedule::cpu
