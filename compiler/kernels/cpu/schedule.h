// Chooses the CPU template and its constants for a fused group.
#pragma once

#include "compiler/kernels/schedule.h"
#include "compiler/passes/fuse.h"

namespace hvm::kernels::cpu {

// Throws GraphError for an opaque group that has no kernel.
Schedule ScheduleGroup(const passes::Group& group, const Target& target);

}  // namespace hvm::kernels::cpu
