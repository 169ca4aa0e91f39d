// The host side of each template: its constants, its problem and its launch. And which
// of them a group gets.
#pragma once

#include <optional>
#include <utility>

#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/gpu.h"
#include "compiler/schedule/cuda/space.h"

namespace hvm::schedule::cuda {

Schedule ScheduleElementwise(const fusion::Fused& fused, const Gpu& gpu);
Schedule ScheduleRows(const fusion::Fused& fused, const Gpu& gpu);
// Nothing, unless the group has a fusion::ColumnView.
std::optional<Schedule> ScheduleColumns(const fusion::Fused& fused, const Gpu& gpu);
Schedule SchedulePagedAttention(const fusion::Fused& fused, const Target& target);
Schedule ScheduleRecurrence(const fusion::Fused& fused, const Gpu& gpu);
Schedule ScheduleRoute(const fusion::Fused& fused, const Gpu& gpu);
// For a mixture that is offered its experts' last matmul: a variant that absorbs it, if one suits.
void PrependMixingGemv(const fusion::Fused& mix, const Gpu& gpu, Schedule& schedule);
Schedule ScheduleShortConv(const fusion::Fused& fused, const Gpu& gpu);
Schedule ScheduleGatedScan(const fusion::Fused& fused, const Gpu& gpu);
Schedule ScheduleSample(const fusion::Fused& fused, const Gpu& gpu);
Schedule ScheduleArgSort(const fusion::Fused& fused, const Gpu& gpu);
Schedule ScheduleLastUpdate(const fusion::Fused& fused, const Gpu& gpu);
// These refer to `fused`, as their candidates do.
Space MatmulSpace(const fusion::Fused& fused, const Gpu& gpu);
Space AttentionSpace(const fusion::Fused& fused, const Gpu& gpu);
Space DirectConvolutionSpace(const fusion::Fused& fused, const Gpu& gpu);
// Nothing, unless the group is a depthwise convolution that the template suits.
std::optional<Space> DepthwiseSpace(const fusion::Fused& fused, const Gpu& gpu);
// Nothing, unless each sequence has one token. SchedulePagedAttention chooses from it.
std::optional<Space> PagedAttentionSpace(const fusion::Fused& fused, const Gpu& gpu);
Space CustomSpace(const fusion::Fused& fused, const Gpu& gpu);

// The choices that there are for a group, if it has any. They refer to `fused`.
inline std::optional<Space> SpaceOf(const fusion::Fused& fused, const Target& target) {
  const fusion::Anchor anchor = fused.group().anchor;
  if (anchor == fusion::Anchor::kMatmul) return MatmulSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kAttention) return AttentionSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kPagedAttention) return PagedAttentionSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kConvolution) return DirectConvolutionSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kNone) return DepthwiseSpace(fused, Gpu(target));
  if (anchor == fusion::Anchor::kCustom) return CustomSpace(fused, Gpu(target));
  return std::nullopt;
}

// For a group that has none.
inline Schedule ScheduleByRule(const fusion::Fused& fused, const Gpu& gpu) {
  const fusion::Group& group = fused.group();
  if (auto columns = ScheduleColumns(fused, gpu)) return *std::move(columns);
  switch (group.anchor) {
    case fusion::Anchor::kNone:
      return ScheduleElementwise(fused, gpu);
    case fusion::Anchor::kSoftmax:
    case fusion::Anchor::kLogSoftmax:
    case fusion::Anchor::kNormalize:
    case fusion::Anchor::kReduce:
      return ScheduleRows(fused, gpu);
    case fusion::Anchor::kRecurrence:
      return ScheduleRecurrence(fused, gpu);
    case fusion::Anchor::kRoute:
      return ScheduleRoute(fused, gpu);
    case fusion::Anchor::kShortConv:
      return ScheduleShortConv(fused, gpu);
    case fusion::Anchor::kGatedScan:
      return ScheduleGatedScan(fused, gpu);
    case fusion::Anchor::kSample:
      return ScheduleSample(fused, gpu);
    case fusion::Anchor::kArgSort:
      return ScheduleArgSort(fused, gpu);
    case fusion::Anchor::kLastUpdate:
      return ScheduleLastUpdate(fused, gpu);
    default:
      throw ir::GraphError("there is no GPU kernel for the operator '" + group.root->op + "'");
  }
}

// Those of AttentionSpace that suit long sequences, if the GPU and the operands allow any.
std::vector<Candidate> PipelinedAttentionCandidates(const fusion::Fused& fused, DType element,
                                                    const Point& point, const Gpu& gpu);
// Adds the sizes and the operands, but for the bias, that both attention templates read.
void DescribeAttention(codegen::ProblemWriter& writer, const fusion::Fused& fused,
                       const fusion::AttentionView& view, DType element);
// In shared memory, a row of a head's tile, and a row of a part as flash.cuh lays it out.
int64_t FlashRowBytes(int64_t head_size, DType element);
int64_t FlashPartBytes(int64_t head_size);

}  // namespace hvm::schedule::cuda
