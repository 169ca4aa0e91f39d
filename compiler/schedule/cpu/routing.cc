#include <utility>

#include "compiler/codegen/expert_views.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {

Schedule ScheduleRoute(const fusion::Fused& fused) {
  const auto build = [&](const char* call, const ir::Dim& tasks, const char* description) {
    Problem problem(fused);
    codegen::AddRouter(problem, fused.root());
    return problem.Finish(
        {.header = "routing.hpp", .call = call, .grid = {tasks, 1, 1}, .description = description});
  };
  Schedule schedule = build("ChooseExperts(problem, x)", fused.root().result()->dim(0), "top-k");
  Schedule sort = build("SortRows(problem)", 1, "counting sort");
  schedule.variants.front().launches.push_back(std::move(sort.variants.front().launches.front()));
  return schedule;
}

}  // namespace hvm::schedule::cpu
