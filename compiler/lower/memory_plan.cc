#include "compiler/lower/memory_plan.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "compiler/lower/stacking.h"

namespace hvm::lower {
namespace {

class Planner {
 public:
  Planner(const std::vector<Buffer>& buffers, const std::string& prefix)
      : buffers_(buffers), prefix_(prefix), ends_(buffers.size()), beneath_(buffers.size()) {}

  MemoryPlan Run() && {
    const Stacking stacking = ChooseStacking(buffers_);
    plan_.offsets.resize(buffers_.size());
    for (const int buffer : stacking.order) {
      plan_.offsets[buffer] = HighestEnd(stacking.below[buffer], beneath_[buffer]);
      ends_[buffer] = plan_.offsets[buffer] + ir::RoundUp(buffers_[buffer].bytes, kBufferAlignment);
    }
    std::vector<bool> all;
    plan_.bytes = HighestEnd(stacking.order, all);
    return std::move(plan_);
  }

 private:
  // `buffers` are in the stacking's order. One that is beneath another cannot have the highest end,
  // and is skipped. Sets `covered` to these buffers and all that are beneath them.
  ir::Dim HighestEnd(const std::vector<int>& buffers, std::vector<bool>& covered) {
    covered.assign(buffers_.size(), false);
    std::vector<ir::Dim> ends;
    for (const int buffer : std::views::reverse(buffers)) {
      if (covered[buffer]) continue;
      covered[buffer] = true;
      for (size_t i = 0; i < covered.size(); ++i) {
        if (beneath_[buffer][i]) covered[i] = true;
      }
      KeepIfNotExceeded(ends_[buffer], ends);
    }
    return Largest(std::move(ends));
  }

  static void KeepIfNotExceeded(const ir::Dim& end, std::vector<ir::Dim>& kept) {
    const auto exceeds = [&](const ir::Dim& other) { return ir::ProveLessEqual(end, other); };
    if (std::ranges::any_of(kept, exceeds)) return;
    std::erase_if(kept, [&](const ir::Dim& other) { return ir::ProveLessEqual(other, end); });
    kept.push_back(end);
  }

  ir::Dim Largest(std::vector<ir::Dim> values) {
    if (values.empty()) return 0;
    if (values.size() == 1) return values.front();
    std::ranges::sort(values, ir::DimOrder());
    const auto known = std::ranges::find(plan_.maxima, values, &MemoryPlan::Maximum::values);
    if (known != plan_.maxima.end()) return known->symbol;
    const ir::Dim symbol = ir::Dim::Symbol(absl::StrCat(prefix_, plan_.maxima.size()));
    plan_.maxima.push_back({symbol, std::move(values)});
    return symbol;
  }

  const std::vector<Buffer>& buffers_;
  const std::string& prefix_;
  MemoryPlan plan_;
  std::vector<ir::Dim> ends_;
  std::vector<std::vector<bool>> beneath_;  // The transitive closure of Stacking::below.
};

}  // namespace

MemoryPlan PlanMemory(const std::vector<Buffer>& buffers, const std::string& prefix) {
  return Planner(buffers, prefix).Run();
}

}  // namespace hvm::lower
