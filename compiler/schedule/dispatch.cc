#include "compiler/schedule/dispatch.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "compiler/passes/storage/tied_weights.h"
#include "compiler/schedule/cpu/templates.h"
#include "compiler/schedule/cuda/schedule.h"

namespace hvm::schedule {
namespace {

std::optional<passes::PackedWeight> PackingOf(const ir::Node& matmul, const Target& target) {
  const std::vector<fusion::Group> groups = fusion::Fuse(*matmul.result()->graph);
  const fusion::Group& group = *std::ranges::find(groups, &matmul, &fusion::Group::root);
  for (const Variant& variant : ScheduleFor(target, group).variants) {
    for (const Launch& launch : variant.launches) {
      for (const Argument& argument : launch.arguments) {
        const auto* packed = std::get_if<Packed>(&argument);
        if (packed && packed->locate) return {{packed->constant, packed->locate}};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Schedule ScheduleFor(const Target& target, const fusion::Group& group) {
  try {
    return target.sm == 0 ? cpu::ScheduleGroup(group, target) : cuda::ScheduleGroup(group, target);
  } catch (const ir::GraphError& error) {
    if (group.root->sources.empty()) throw;
    throw ir::GraphError(absl::StrCat("node '", group.root->sources.front(), "': ", error.what()));
  }
}

void ShareTiedWeights(const Target& target, ir::Module& module) {
  for (const std::unique_ptr<ir::Graph>& function : module.functions) {
    passes::GatherFromPackedWeights(
        *function, [&](const ir::Node& matmul) { return PackingOf(matmul, target); });
  }
}

}  // namespace hvm::schedule
