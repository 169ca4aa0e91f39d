// Generates one answer, and prints it as it comes or else, with --json, at its end.
#pragma once

#include "hvm/hvm.hpp"
#include "tools/cli/commands/commands.h"
#include "tools/cli/reports.h"

namespace hvm::cli {

// With `can_interrupt`, an Interruptions must be alive.
Answer PrintAnswer(const Generator& generator, Request request, const RunFlags& flags,
                   bool can_interrupt = false);

}  // namespace hvm::cli
