// The host side of each template: its constants, its problem and its launch.
#pragma once

#include "compiler/kernels/cuda/gpu.h"
#include "compiler/kernels/cuda/space.h"

namespace hvm::kernels::cuda {

Schedule ScheduleElementwise(const codegen::Fused& fused, const Gpu& gpu);
Schedule ScheduleRows(const codegen::Fused& fused, const Gpu& gpu);
// These refer to `fused`, as their candidates do.
Space MatmulSpace(const codegen::Fused& fused, const Gpu& gpu);
Space AttentionSpace(const codegen::Fused& fused, const Gpu& gpu);

}  // namespace hvm::kernels::cuda
