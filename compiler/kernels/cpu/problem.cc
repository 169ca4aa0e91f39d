#include "compiler/kernels/cpu/problem.h"

#include <algorithm>
#include <bit>

namespace hvm::kernels::cpu {

namespace {

// Fewer lanes than this are not worth having for the sake of an even fit.
constexpr int kMinLanes = 4;

bool Has(const Target& target, const char* feature) {
  return std::ranges::find(target.features, feature) != target.features.end();
}

}  // namespace

Registers::Registers(const Target& target)
    : lanes(Has(target, "avx512f") ? 16
            : Has(target, "avx")   ? 8
                                   : 4),
      count(Has(target, "avx512f") || Has(target, "aarch64") ? 32 : 16) {}

Problem::Problem(const codegen::Fused& fused, int lanes)
    : ProblemWriter(fused, codegen::IndexWidth::kWide),
      fused_(fused),
      max_lanes_(std::min(lanes, kMaxLanes)) {}

int Problem::ChooseLanes(const ir::Dim& extent) const {
  const int even = codegen::Lanes(extent, max_lanes_);
  if (even >= kMinLanes) return even;
  const uint64_t most = std::clamp<int64_t>(ir::BoundsOf(extent).max, 1, max_lanes_);
  return static_cast<int>(std::bit_floor(most));
}

void Problem::AddRunConstants(const std::string& name, const ir::Dim& extent, int lanes) {
  AddConstant("k" + name + "Lanes", lanes);
  AddConstant("k" + name + "Ragged", !ir::ProveMultiple(extent, lanes));
}

void Problem::AddRunReader(const std::string& name, const ir::Shape& extents,
                           const codegen::Reader& read) {
  int lanes = ChooseLanes(extents.back());
  // Short vectors beat long gathers, as in a convolution over 24 channels.
  for (int fewer = lanes; fewer >= kMinLanes; fewer /= 2) {
    if (codegen::AddressableAs(fused_, {extents, fewer}, read)) {
      lanes = fewer;
      break;
    }
  }
  AddRunConstants(name, extents.back(), lanes);
  AddReader(name, {extents, lanes}, read);
  AddReader(name + "Single", {extents, 1}, read);
}

void Problem::AddRunWriter(const std::string& name, const ir::Shape& extents,
                           const codegen::Writer& write) {
  const int lanes = ChooseLanes(extents.back());
  AddRunConstants(name, extents.back(), lanes);
  AddWriter(name, {extents, lanes}, write);
  AddWriter(name + "Single", {extents, 1}, write);
}

Schedule Problem::Finish(const Tasks& tasks) {
  AddConstant("kScratchBytes", tasks.scratch_bytes);
  Schedule schedule;
  Launch launch = ProblemWriter::Finish(
      {.header = "compiler/kernels/cpu/" + tasks.header, .call = tasks.call}, schedule);
  launch.grid = tasks.grid;
  launch.kernel.shared_bytes = tasks.scratch_bytes;
  launch.description = tasks.description;
  schedule.variants.push_back({.launches = {std::move(launch)}});
  return schedule;
}

}  // namespace hvm::kernels::cpu
