#include "compiler/schedule/cuda/schedule.h"

#include "compiler/schedule/cuda/matmul/cublas_lt.h"

namespace hvm::schedule::cuda {

Schedule ScheduleGroup(const fusion::Group& group, const Target& target) {
  const fusion::Fused fused(group);
  if (group.anchor == fusion::Anchor::kPagedAttention) return SchedulePagedAttention(fused, target);
  if (const std::optional<Space> space = SpaceOf(fused, target)) {
    if (std::optional<Schedule> gemm = ScheduleGemm(*space, fused, target)) return *std::move(gemm);
    return Choose(*space, fused, target);
  }
  return ScheduleByRule(fused, Gpu(target));
}

}  // namespace hvm::schedule::cuda
