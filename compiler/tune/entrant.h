// A candidate in a form that can be run: its launches, and their machine code.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/schedule/cuda/space.h"
#include "compiler/toolchain/build.h"
#include "schema/container.h"

namespace hvm::tune {

struct Entrant {
  std::vector<codegen::Launch> launches;
  std::vector<ir::Dim> scratch_bytes;
  // CompileEntrants sets these: the first failure, and a binary for each launch that is no gemm.
  absl::Status status;
  std::vector<std::string> binaries;
};

Entrant EntrantOf(const schedule::cuda::Candidate& candidate);

// A source that several share is compiled once.
void CompileEntrants(const std::vector<Entrant*>& entrants, const toolchain::Toolchain& toolchain,
                     const toolchain::KernelCache& cache,
                     const toolchain::Progress& progress = nullptr);

// Of the machine code, so that an edit of a header spoils only the records of kernels that it
// changes. `more` is whatever else a record depends on.
std::string DigestOf(const Entrant& entrant, const std::vector<std::string>& more = {});

// Writes a file for the VM to load, whose kernels are the entrants' launches, in order.
absl::StatusOr<schema::Container> Bundle(const std::vector<const Entrant*>& entrants,
                                         const std::string& target, const std::string& path);

}  // namespace hvm::tune
