// The host side of each CPU template, and which of them a group gets.
#pragma once

#include "compiler/schedule/cpu/problem.h"

namespace hvm::schedule::cpu {

Schedule ScheduleCustom(const fusion::Fused& fused);
Schedule ScheduleElementwise(const fusion::Fused& fused);
Schedule ScheduleRows(const fusion::Fused& fused);
Schedule ScheduleMatmul(const fusion::Fused& fused, const Registers& registers);
Schedule ScheduleAttention(const fusion::Fused& fused, const Registers& registers);
Schedule SchedulePagedAttention(const fusion::Fused& fused, const Registers& registers);
Schedule ScheduleSample(const fusion::Fused& fused);
Schedule ScheduleArgSort(const fusion::Fused& fused);
Schedule ScheduleLastUpdate(const fusion::Fused& fused);

// Throws GraphError for an anchor that has no kernel.
inline Schedule ScheduleGroup(const fusion::Group& group, const Target& target) {
  const fusion::Fused fused(group);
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
