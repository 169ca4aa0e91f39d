// The flags that say how a source is compiled: those of `compile`, which `run`, `bench` and `serve`
// take too.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <utility>

#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/common_flags.h"
#include "tools/cli/flags/model_source.h"

namespace hvm::cli {

// All but --dim, which run and bench have for a compiled model too.
inline void AddBuildOptions(CLI::App& command, BuildFlags& flags) {
  command
      .add_option("--target", flags.targets,
                  "cpu, sm_80, sm_90a and so on; default: this machine's GPU, else cpu")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("T[,T...]");
  command.add_option("--dtype", flags.dtype, "The type to compute in; default: the model's own")
      ->check(CLI::IsMember({"f32", "tf32", "f16", "bf16"}));
  command.add_option("--quantize", flags.quantize, "Round the weights of matmuls to fewer bits")
      ->check(CLI::IsMember({"int8", "fp8", "int4"}));
  command.add_option("--operator", flags.operators, "A custom operator's source; may be repeated")
      ->allow_extra_args(false)
      ->option_text("FILE.cu");
  command
      .add_option("--search-space", flags.search_space,
                  "0 picks GPU kernels by rule; 1 and 2 time more and more of them on this GPU")
      ->check(CLI::Range(0, 2));
  command.add_option("--tuning", flags.tuning, "A file of tuning records, to follow or to add to");
  command.add_flag("--random-weights", flags.random_weights,
                   "Compile a checkpoint from its config.json alone, for benchmarks");
  command.add_flag("--verbose", flags.verbose, "Print each candidate's time while tuning");
  command.add_flag("--no-fuse", flags.no_fuse, "Store each operator's result, to look at it");
}

inline void AddBuild(CLI::App& command, BuildFlags& flags) {
  AddBuildOptions(command, flags);
  AddDims(command, flags.dims, DimForm::kRange)->description("Fix or bound a named dimension");
}

// For a command whose models are all compiled, on which such a flag would have no effect.
inline void RefuseBuild(const CLI::App& command, const std::string& model) {
  const std::string flag = GivenFlag(command, kForSources);
  if (flag.empty()) return;
  throw CLI::ValidationError(
      flag, model + " is already compiled; give its source, or leave the flag out");
}

// Once run or bench is parsed. For a source, --dim is the compiler's, and the samples then take the
// typical sizes.
inline void SettleBuild(const CLI::App& command, SessionFlags& session, BuildFlags& build) {
  if (!IsCompiled(session.model)) {
    build.dims = std::exchange(session.dims, {});
    return;
  }
  RefuseBuild(command, session.model);
  for (const DimRange& dim : session.dims) {
    if (!session.inputs.empty()) throw CLI::ExcludesError("--input", "--dim");
    if (dim.min == dim.max) continue;
    throw CLI::ValidationError("--dim", "found a range for '" + dim.name + "'; expected NAME=N");
  }
}

}  // namespace hvm::cli
