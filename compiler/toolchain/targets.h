// The names of targets, and the toolchain of each.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/schedule/schedule.h"
#include "compiler/toolchain/toolchain.h"

namespace hvm::toolchain {

// Parses a list such as "sm_90a,compute_80,cpu". "cpu" has this machine's instruction sets.
absl::StatusOr<std::vector<schedule::Target>> ParseTargets(const std::string& list);

// If the toolchain is missing, the error says what to install.
absl::StatusOr<std::unique_ptr<Toolchain>> FindToolchain(const schedule::Target& target);

}  // namespace hvm::toolchain
