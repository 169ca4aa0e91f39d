// The compiler from end to end. pipeline.cc lists its stages in order.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/ir/graph.h"
#include "compiler/lower/segments.h"
#include "compiler/tune/options.h"
#include "compiler/weights/format.h"
#include "schema/dtype.h"

namespace hvm {

struct CompileOptions {
  std::string targets = "cpu";  // As in "sm_90a,cpu". "compute_80" and the like give PTX.
  std::optional<DType> dtype;   // What to store floats in. By default, their own types.
  bool tf32 = false;
  std::optional<weights::Format> quantize;  // What to quantise the weights of matmuls to.
  std::vector<std::string> cpu_features;    // As in schedule::Target. By default, this machine's.
  // Where compiled kernels are kept. If empty, they are not.
  std::string cache_directory = toolchain::KernelCache::DefaultDirectory();
  tune::Options tuning;  // For the GPU targets.
  lower::Progress progress;
  bool fuses = true;
  std::string dump_directory;  // If not empty, it gets the graph after each pass.
};

// What a model has beside its graphs: contents by name.
using Assets = std::map<std::string, std::string>;

// Writes an .hvm file with a program for each target. The same module, options and toolchains give
// the same bytes. On failure, whatever is at `output` stays as it was.
absl::Status Compile(const ir::Module& module, const std::string& output,
                     const CompileOptions& options = {}, Assets assets = {});

}  // namespace hvm
