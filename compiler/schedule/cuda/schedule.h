// Chooses the CUDA template and its constants for a fused group.
#pragma once

#include <optional>

#include "compiler/fusion/fuse.h"
#include "compiler/schedule/cuda/space.h"
#include "compiler/schedule/schedule.h"

namespace hvm::schedule::cuda {

// The choices that there are for a group, if it has any. They refer to `fused`.
std::optional<Space> SpaceOf(const fusion::Fused& fused, const Target& target);

// Throws GraphError for an opaque group that has no kernel.
Schedule ScheduleGroup(const fusion::Group& group, const Target& target);

}  // namespace hvm::schedule::cuda
