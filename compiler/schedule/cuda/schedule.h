// Chooses the CUDA template and its constants for a fused group.
#pragma once

#include "compiler/fusion/fuse.h"
#include "compiler/schedule/cuda/templates.h"
#include "compiler/schedule/schedule.h"

namespace hvm::schedule::cuda {

// Throws GraphError for an anchor that has no kernel.
Schedule ScheduleGroup(const fusion::Group& group, const Target& target);

}  // namespace hvm::schedule::cuda
