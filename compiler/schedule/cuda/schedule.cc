#include "compiler/schedule/cuda/schedule.h"

#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {

std::optional<Space> SpaceOf(const fusion::Fused& fused, const Target& target) {
  const fusion::Anchor anchor = fused.group().anchor;
  if (WeightFormatOf(fused.group())) return QuantizedMatmulSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kMatmul) return MatmulSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kAttention) return AttentionSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kPagedAttention) return PagedAttentionSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kNone) return DepthwiseSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kCustom) return CustomSpace(fused, Gpu(target));
  return std::nullopt;
}

Schedule ScheduleGroup(const fusion::Group& group, const Target& target) {
  const fusion::Fused fused(group);
  if (group.anchor == fusion::Anchor::kPagedAttention) return SchedulePagedAttention(fused, target);
  if (const std::optional<Space> space = SpaceOf(fused, target)) {
    if (std::optional<Schedule> gemm = ScheduleGemm(*space, fused, target)) return *std::move(gemm);
    return Choose(*space, fused, target);
  }
  if (auto columns = ScheduleColumns(fused, Gpu(target))) return *std::move(columns);
  switch (group.anchor) {
    case fusion::Anchor::kNone:
      return ScheduleElementwise(fused, Gpu(target));
    case fusion::Anchor::kSoftmax:
    case fusion::Anchor::kLogSoftmax:
    case fusion::Anchor::kNormalize:
    case fusion::Anchor::kReduce:
      return ScheduleRows(fused, Gpu(target));
    case fusion::Anchor::kSample:
      return ScheduleSample(fused, Gpu(target));
    case fusion::Anchor::kArgSort:
      return ScheduleArgSort(fused, Gpu(target));
    case fusion::Anchor::kLastUpdate:
      return ScheduleLastUpdate(fused, Gpu(target));
    default:
      throw ir::GraphError("there is no GPU kernel for the operator '" + group.root->op + "'");
  }
}

}  // namespace hvm::schedule::cuda
