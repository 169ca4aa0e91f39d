// Runs another program, without a shell.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hvm::toolchain {

// Returns what the program wrote to its standard output and error. If it fails, that is in the
// error. The first word of `command` is looked for in $PATH; the error is NotFound if it is
// missing.
absl::StatusOr<std::string> RunProcess(std::vector<std::string> command);

}  // namespace hvm::toolchain
