// Compiling on the way to another command.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/cli/commands/commands.h"

namespace hvm::cli {

// Replaces each of `models` that is a source with its file in the cache, compiled for `device` if
// need be, and calls `use`.
absl::Status WithCompiled(const std::vector<std::string*>& models, const BuildFlags& flags,
                          const std::string& device, const std::function<absl::Status()>& use);

}  // namespace hvm::cli
