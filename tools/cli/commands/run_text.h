// run, for the models that take text.
#pragma once

#include "absl/status/status.h"
#include "hvm/hvm.hpp"
#include "tools/cli/commands/commands.h"

namespace hvm::cli {

absl::Status RunDecoder(const Model& model, const RunFlags& flags);
absl::Status RunEncoder(const Model& model, const RunFlags& flags);

}  // namespace hvm::cli
