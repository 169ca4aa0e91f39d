// Tuning times the most promising candidates for each distinct kernel on this machine's GPU, at
// each point where its schedule makes a choice, and records the fastest that gives the right
// answer.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/kernels/schedule.h"
#include "compiler/passes/fuse.h"
#include "compiler/toolchain/kernel_cache.h"
#include "compiler/toolchain/toolchain.h"
#include "compiler/tune/records.h"

namespace hvm::tune {

struct Options {
  int search_space = 1;  // 1 times twenty candidates, and 2 a hundred.
  std::string driver_library;
  std::function<void(const std::string& stage, size_t done, size_t total)> progress;
  // A warning tells of a candidate that was dropped. The other lines give each one's time.
  std::function<void(bool warning, const std::string& line)> log;
};

// Skips what `records` has from a search as wide, of the same code.
absl::Status Tune(const std::vector<passes::Group>& groups, const kernels::Target& target,
                  const toolchain::Toolchain& toolchain, const toolchain::KernelCache& cache,
                  const Options& options, Records& records);

}  // namespace hvm::tune
