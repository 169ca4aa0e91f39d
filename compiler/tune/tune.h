// Tuning times the most promising candidates for each distinct kernel on this machine's GPU, at
// each point where its schedule makes a choice, and records the fastest that gives the right
// answer.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/fusion/fuse.h"
#include "compiler/schedule/schedule.h"
#include "compiler/toolchain/kernel_cache.h"
#include "compiler/toolchain/toolchain.h"
#include "compiler/tune/options.h"

namespace hvm::tune {

using Progress = std::function<void(const std::string& stage, size_t done, size_t total)>;

// The name of the GPU that a search would time kernels on. Empty without a search, or a GPU.
std::string TimedGpu(const Options& options);

// The choices for Target::tuned. What the records have from a search as wide, of the same code, is
// not timed again.
absl::StatusOr<std::map<std::string, std::string>> Tune(const std::vector<fusion::Group>& groups,
                                                        const schedule::Target& target,
                                                        const toolchain::Toolchain& toolchain,
                                                        const toolchain::KernelCache& cache,
                                                        const Options& options,
                                                        const Progress& progress);

}  // namespace hvm::tune
