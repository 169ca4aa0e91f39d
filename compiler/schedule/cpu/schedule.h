// Chooses the CPU template and its constants for a fused group.
#pragma once

#include "compiler/fusion/fuse.h"
#include "compiler/schedule/schedule.h"

namespace hvm::schedule::cpu {

// Throws GraphError for an opaque group that has no kernel.
Schedule ScheduleGroup(const fusion::Group& group, const Target& target);

}  // namespace hvm::schedule::cpu
