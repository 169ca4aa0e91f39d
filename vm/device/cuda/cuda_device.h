// Runs GPU programs through the CUDA Driver API. This header needs no CUDA toolkit; in a build
// without one, its functions say so.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "schema/container.h"
#include "vm/device/device.h"

namespace hvm::vm::cuda {

inline constexpr const char* kDriverLibrary = "libcuda.so.1";

// The target that suits GPU number `index` best.
absl::StatusOr<std::string> GpuTarget(const std::string& driver_library, int index);

// As in "NVIDIA H100 80GB HBM3".
absl::StatusOr<std::string> GpuName(const std::string& driver_library, int index);

// Loads the program that suits the GPU best. Gives kFailedPrecondition if there is no driver, no
// such GPU or no such program. `container` must outlive the device.
absl::StatusOr<std::unique_ptr<Device>> Load(const schema::Container& container,
                                             const std::string& driver_library, int index);

}  // namespace hvm::vm::cuda
