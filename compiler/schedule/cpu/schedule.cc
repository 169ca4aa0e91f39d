#include "compiler/schedule/cpu/schedule.h"

#include "compiler/schedule/cpu/problem.h"

namespace hvm::schedule::cpu {

Schedule ScheduleGroup(const fusion::Group& group, const Target& target) {
  switch (group.anchor) {
    case fusion::Anchor::kNone:
      return ScheduleElementwise(fusion::Fused(group));
    case fusion::Anchor::kCustom:
      return ScheduleCustom(fusion::Fused(group));
    case fusion::Anchor::kSoftmax:
    case fusion::Anchor::kLogSoftmax:
    case fusion::Anchor::kNormalize:
    case fusion::Anchor::kReduce:
      return ScheduleRows(fusion::Fused(group));
    case fusion::Anchor::kMatmul:
      return ScheduleMatmul(fusion::Fused(group), Registers(target));
    case fusion::Anchor::kAttention:
      return ScheduleAttention(fusion::Fused(group), Registers(target));
    case fusion::Anchor::kPagedAttention:
      return SchedulePagedAttention(fusion::Fused(group), Registers(target));
    case fusion::Anchor::kSample:
      return ScheduleSample(fusion::Fused(group));
    case fusion::Anchor::kArgSort:
      return ScheduleArgSort(fusion::Fused(group));
    case fusion::Anchor::kLastUpdate:
      return ScheduleLastUpdate(fusion::Fused(group));
    default:
      throw ir::GraphError("the cpu target has no kernel for the operator '" + group.root->op +
                           "'");
  }
}

}  // namespace hvm::schedule::cpu
