// Brings a program's weights from its file into a device's own memory.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/container.h"
#include "vm/device/device.h"
#include "vm/tensor.h"

namespace hvm::vm {

struct LoadedWeights {
  Memory memory;
  std::vector<int64_t> addresses;  // Of each of the program's weights.
};

// The checksums are those of the bytes that arrive, so a file that changes meanwhile is an error.
// A GPU's weights pass through a few megabytes of host memory.
absl::StatusOr<LoadedWeights> LoadWeights(const schema::Container& container, const Device& device);

}  // namespace hvm::vm
