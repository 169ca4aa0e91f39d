// Scheduling for whichever target is asked for.
#pragma once

#include "compiler/fusion/fuse.h"
#include "compiler/schedule/schedule.h"

namespace hvm::schedule {

// Throws GraphError, which names the source model's node.
Schedule ScheduleFor(const Target& target, const fusion::Group& group);

// Has the gathers that passes::MarkTiedWeights marked read their tables as the target's matmuls
// pack them.
void ShareTiedWeights(const Target& target, ir::Module& module);

}  // namespace hvm::schedule
