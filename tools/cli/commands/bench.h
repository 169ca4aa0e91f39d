// The parts of bench.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "hvm/hvm.hpp"
#include "tools/cli/commands/commands.h"
#include "tools/cli/watch/profile.h"

namespace hvm::cli {

absl::Status BenchDecoder(const Model& model, const BenchFlags& flags, double load_ms);

// --perplexity: how well a decoder predicts a text, and so what quantising it costs.
absl::Status BenchPerplexity(const Model& model, const BenchFlags& flags);

// Prints the timing, which is given as `text` and as `json`, and with --profile that of `workload`.
absl::Status ReportBench(const Model& model, const BenchFlags& flags, const std::string& text,
                         const std::string& json, const Workload& workload);

}  // namespace hvm::cli
