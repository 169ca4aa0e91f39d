// Makes the bulk of a program, its weights and its kernels' binaries, and writes it to the file.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/lower/lower.h"
#include "compiler/toolchain/kernel_cache.h"
#include "compiler/toolchain/toolchain.h"
#include "schema/container.h"

namespace hvm::lower {

// Called from any thread, but by one at a time.
using Progress = std::function<void(const std::string& stage, size_t done, size_t total)>;

// Returns the program with its segments. A few weights at a time are computed while the kernels
// compile, and they are written in order, so the file does not depend on timing.
absl::StatusOr<schema::Program> WriteSegments(const Lowered& lowered,
                                              const toolchain::Toolchain& toolchain,
                                              const toolchain::KernelCache& cache,
                                              const Progress& progress,
                                              schema::ContainerWriter& file);

}  // namespace hvm::lower
