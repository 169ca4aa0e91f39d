// The schedules of "arg_sort" and "last_update".
#include "compiler/codegen/order_views.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {
namespace {

// Up to this many are kept in order by insertion.
constexpr int64_t kFewSelected = 64;
constexpr int64_t kSortedByATask = 4096;

}  // namespace

Schedule ScheduleArgSort(const fusion::Fused& fused) {
  const codegen::SortView view(fused);
  const ir::Dim task_rows = ir::Max(kSortedByATask / ir::Max(view.size, 1), 1);
  Problem problem(fused);
  view.AddRows(problem);
  problem.AddConstant("kFew", kFewSelected);
  problem.AddSize("TaskRows", task_rows);
  problem.AddPointer("ranked", DType::kU8, Scratch{0});
  Schedule schedule = problem.Finish({
      .header = "order.hpp",
      .call = "ArgSort(problem, x)",
      .grid = {ir::CeilDiv(view.rows, task_rows) * ir::Min(view.count, 1), 1, 1},
      .description = "insertion or radix sort",
  });
  schedule.scratch_bytes = {2 * view.RankedBytes() * ir::Min(view.count / (kFewSelected + 1), 1)};
  return schedule;
}

Schedule ScheduleLastUpdate(const fusion::Fused& fused) {
  Problem problem(fused);
  codegen::LastUpdateView(fused).AddUpdates(problem);
  return problem.Finish({
      .header = "order.hpp",
      .call = "LastUpdate(problem)",
      .grid = {1, 1, 1},
      .description = "updates in order",
  });
}

}  // namespace hvm::schedule::cpu
