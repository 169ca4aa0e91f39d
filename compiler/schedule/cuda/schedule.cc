#include "compiler/schedule/cuda/schedule.h"

#include "compiler/ops/experts.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"

namespace hvm::schedule::cuda {

Schedule ScheduleGroup(const fusion::Group& group, const Target& target) {
  const fusion::Fused fused(group);
  if (group.anchor == fusion::Anchor::kPagedAttention) return SchedulePagedAttention(fused, target);
  if (const std::optional<Space> space = SpaceOf(fused, target)) {
    if (std::optional<Schedule> gemm = ScheduleGemm(*space, fused, target)) return *std::move(gemm);
    return Choose(*space, fused, target);
  }
  Schedule schedule = ScheduleByRule(fused, Gpu(target));
  if (group.offer && ops::IsGathered(*group.offer->root))
    PrependMixingGemv(fused, Gpu(target), schedule);
  return schedule;
}

}  // namespace hvm::schedule::cuda
