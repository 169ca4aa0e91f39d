#include "tools/cli/inspect/view.h"

#include <algorithm>
#include <set>

namespace hvm::cli {
namespace {

template <typename Item>
uint64_t StoredBytes(const schema::Container& file, const std::vector<Item>& items,
                     schema::SegmentId Item::* segment) {
  std::set<schema::SegmentId> seen = {schema::kNoSegment};
  uint64_t bytes = 0;
  for (const Item& item : items) {
    if (seen.insert(item.*segment).second) bytes += file.segments()[item.*segment].stored_bytes;
  }
  return bytes;
}

}  // namespace

std::vector<DryRun::Command> View::Nodes() const {
  std::vector<DryRun::Command> nodes;
  if (run) {
    std::set<int> seen = {-1};
    std::ranges::copy_if(run->commands, std::back_inserter(nodes),
                         [&](const auto& command) { return seen.insert(command.launch).second; });
    return nodes;
  }
  for (int launch = 0; launch < std::ssize(catalog.launches()); ++launch) {
    if (catalog.function_of(launch) != function) continue;
    nodes.push_back({.launch = launch, .inputs = catalog.launches()[launch].inputs});
  }
  return nodes;
}

std::vector<int64_t> View::OutputsOf(const DryRun::Command& node) const {
  const LaunchFacts& launch = catalog.launches()[node.launch];
  const std::vector<schema::TensorSpec>& outputs = signature().outputs;
  std::vector<int64_t> places;
  for (size_t i = 0; i < launch.placements.size(); ++i) {
    const int32_t argument = launch.placements[i].argument;
    if (argument < 0) continue;
    if (argument < std::ssize(node.arguments)) {
      const DryRun::Argument& written = node.arguments[argument];
      if (written.kind == DryRun::Argument::Kind::kOutput) places.push_back(written.index);
    } else if (const auto named =
                   std::ranges::find(outputs, launch.outputs[i].name, &schema::TensorSpec::name);
               named != outputs.end()) {
      places.push_back(named - outputs.begin());
    }
  }
  return places;
}

uint64_t View::WeightBytes() const {
  return StoredBytes(catalog.file(), catalog.program().weights, &schema::Weight::data);
}

uint64_t View::KernelBytes() const {
  return StoredBytes(catalog.file(), catalog.program().kernels, &schema::Kernel::binary);
}

}  // namespace hvm::cli
