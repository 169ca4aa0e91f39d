// The parts of inspect's JSON that the page and the extracted files have too.
#pragma once

#include "tools/cli/inspect/view.h"
#include "tools/cli/json.h"

namespace hvm::cli {

JsonObject TensorJson(const schema::TensorSpec& spec);
// All but the launches.
JsonObject SummaryJson(const View& view);
// `command` is its part in the run, or null.
JsonObject LaunchJson(const View& view, int launch, const DryRun::Command* command);

}  // namespace hvm::cli
