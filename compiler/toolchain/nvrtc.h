// The GPU targets' toolchain: NVRTC, which is loaded when first needed and needs no GPU or driver.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/toolchain/toolchain.h"

namespace hvm::toolchain {

// An `architecture` such as "sm_90a" gives cubins. One such as "compute_80" gives PTX, with its
// terminating zero, which the driver compiles for that GPU or any later one.
absl::StatusOr<std::unique_ptr<Toolchain>> LoadNvrtc(const std::string& architecture);

}  // namespace hvm::toolchain
