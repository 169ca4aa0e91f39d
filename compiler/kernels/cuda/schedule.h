// Chooses the CUDA template and its constants for a fused group.
#pragma once

#include <optional>

#include "compiler/kernels/cuda/space.h"
#include "compiler/kernels/schedule.h"
#include "compiler/passes/fuse.h"

namespace hvm::kernels::cuda {

// The choices that there are for a group, if it has any. They refer to `fused`.
std::optional<Space> SpaceOf(const codegen::Fused& fused, const Target& target);

// Throws GraphError for an opaque group that has no kernel.
Schedule ScheduleGroup(const passes::Group& group, const Target& target);

}  // namespace hvm::kernels::cuda
