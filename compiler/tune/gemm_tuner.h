// Once our own best candidate for a matmul is known, cuBLASLt's most promising algorithms are
// checked against it and timed beside it. The fastest gets a record of its own.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/tune/records.h"
#include "compiler/tune/test_bed.h"
#include "compiler/tune/tune.h"

namespace hvm::tune {

// Gives false, after a warning, if there is a matmul and no cuBLASLt.
absl::StatusOr<bool> TuneGemms(const std::vector<fusion::Group>& groups,
                               const schedule::Target& target,
                               const toolchain::Toolchain& toolchain,
                               const toolchain::KernelCache& cache, const Options& options,
                               const Progress& progress, TestBed::Setup setup, Records& records);

}  // namespace hvm::tune
