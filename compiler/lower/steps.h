// The steps that lowering works from: each fused group with its schedule, in the order that they
// run.
#pragma once

#include <vector>

#include "compiler/lower/lower.h"

namespace hvm::lower {

// One for each function. They refer to `module`. Throws GraphError.
std::vector<ScheduledGraph> FuseAndSchedule(const ir::Module& module,
                                            const schedule::Target& target);

}  // namespace hvm::lower
