#include "compiler/lower/steps.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "compiler/schedule/dispatch.h"

namespace hvm::lower {
namespace {

// Leaves out what `reader` is offered, which is one of `steps`, at the sizes where that absorbs it.
void SkipAbsorbed(const Step& reader, std::vector<Step>& steps) {
  const auto latest_first = std::views::reverse(steps);
  const auto offer = std::ranges::find(latest_first, reader.group.offer->root,
                                       [](const Step& step) { return step.group.root; });
  std::vector<codegen::Variant> skipped;
  // Positive where an earlier variant runs, which needs it.
  std::optional<ir::Dim> needed;
  for (const codegen::Variant& variant : reader.schedule.variants) {
    const bool last = &variant == &reader.schedule.variants.back();
    if (!std::ranges::any_of(variant.launches, &codegen::Launch::absorbs_offer)) {
      if (last) break;
      const ir::Dim runs = variant.limit + 1 - variant.size;
      needed = needed ? ir::Max(*needed, runs) : runs;
    } else if (last) {
      skipped.push_back({needed.value_or(variant.size), needed ? 0 : ir::kUnbounded});
    } else if (needed) {
      skipped.push_back({ir::Max(*needed, variant.size - variant.limit), 0});
    } else {
      skipped.push_back({variant.size, variant.limit});
    }
  }
  std::vector<codegen::Variant>& variants = offer->schedule.variants;
  variants.insert(variants.begin(), skipped.begin(), skipped.end());
}

ScheduledGraph StepsOf(const ir::Graph& graph, const schedule::Target& target) {
  ScheduledGraph scheduled{&graph};
  for (fusion::Group& group : fusion::Fuse(graph)) {
    Step step{.group = std::move(group)};
    if (!IsControl(*step.group.root)) step.schedule = ScheduleFor(target, step.group);
    for (const std::shared_ptr<ir::Graph>& region : step.group.root->regions) {
      step.regions.push_back(StepsOf(*region, target));
    }
    if (step.group.offer) SkipAbsorbed(step, scheduled.steps);
    scheduled.steps.push_back(std::move(step));
  }
  return scheduled;
}

}  // namespace

std::vector<ScheduledGraph> FuseAndSchedule(const ir::Module& module,
                                            const schedule::Target& target) {
  std::vector<ScheduledGraph> functions;
  functions.reserve(module.functions.size());
  for (const std::unique_ptr<ir::Graph>& function : module.functions) {
    functions.push_back(StepsOf(*function, target));
  }
  return functions;
}

}  // namespace hvm::lower
