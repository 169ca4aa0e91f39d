// The host side of each CPU template, and which of them a group gets.
#pragma once

#include "compiler/schedule/cpu/problem.h"

namespace hvm::schedule::cpu {

Schedule ScheduleCustom(const fusion::Fused& fused);
Schedule ScheduleElementwise(const fusion::Fused& fused);
Schedule ScheduleRows(const fusion::Fused& fused);
// The operator of rows.hpp that is `combine`.
std::string Combiner(ir::Fn combine);
// Each gives nothing for a group that does not suit it.
std::optional<Schedule> ScheduleColumns(const fusion::Fused& fused);
std::optional<Schedule> ScheduleDepthwise(const fusion::Fused& fused, const Registers& registers);
Schedule ScheduleMatmul(const fusion::Fused& fused, const Registers& registers);
Schedule ScheduleAttention(const fusion::Fused& fused, const Registers& registers);
Schedule SchedulePagedAttention(const fusion::Fused& fused, const Registers& registers);
Schedule ScheduleRoute(const fusion::Fused& fused);
Schedule ScheduleShortConv(const fusion::Fused& fused, const Registers& registers);
Schedule ScheduleGatedScan(const fusion::Fused& fused, const Registers& registers);
Schedule ScheduleSample(const fusion::Fused& fused);
Schedule ScheduleArgSort(const fusion::Fused& fused);
Schedule ScheduleLastUpdate(const fusion::Fused& fused);

// Throws GraphError for an anchor that has no kernel.
inline Schedule ScheduleGroup(const fusion::Group& group, const Target& target) {
  const fusion::Fused fused(group);
  if (group.anchor == fusion::Anchor::kNone) {
    if (auto depthwise = ScheduleDepthwise(fused, Registers(target))) return *std::move(depthwise);
  }
  if (group.anchor == fusion::Anchor::kNone || group.anchor == fusion::Anchor::kReduce ||
      group.anchor == fusion::Anchor::kGroupNormalize) {
    if (auto columns = ScheduleColumns(fused)) return *std::move(columns);
  }
  switch (group.anchor) {
    case fusion::Anchor::kNone:
      return ScheduleElementwise(fused);
    case fusion::Anchor::kCustom:
      return ScheduleCustom(fused);
    case fusion::Anchor::kSoftmax:
    case fusion::Anchor::kLogSoftmax:
    case fusion::Anchor::kNormalize:
    case fusion::Anchor::kReduce:
      return ScheduleRows(fused);
    case fusion::Anchor::kMatmul:
      return ScheduleMatmul(fused, Registers(target));
    case fusion::Anchor::kAttention:
      return ScheduleAttention(fused, Registers(target));
    case fusion::Anchor::kPagedAttention:
      return SchedulePagedAttention(fused, Registers(target));
    case fusion::Anchor::kRoute:
      return ScheduleRoute(fused);
    case fusion::Anchor::kShortConv:
      return ScheduleShortConv(fused, Registers(target));
    case fusion::Anchor::kGatedScan:
      return ScheduleGatedScan(fused, Registers(target));
    case fusion::Anchor::kSample:
      return ScheduleSample(fused);
    case fusion::Anchor::kArgSort:
      return ScheduleArgSort(fused);
    case fusion::Anchor::kLastUpdate:
      return ScheduleLastUpdate(fused);
    default:
      throw ir::GraphError("the cpu target has no kernel for the operator '" + group.root->op +
                           "'");
  }
}

}  // namespace hvm::schedule::cpu
