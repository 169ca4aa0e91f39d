// Takes the place of the CUDA device in a build without the toolkit's headers.
#include "vm/device/cuda/cuda_device.h"
#include "vm/errors.h"

namespace hvm::vm::cuda {

absl::StatusOr<std::string> GpuTarget(const std::string& /*driver_library*/, int /*index*/) {
  return Unsupported(
      "this hidet-vm was built without GPU support (install the CUDA toolkit and build it again)");
}

absl::StatusOr<std::string> GpuName(const std::string& driver_library, int index) {
  return GpuTarget(driver_library, index).status();
}

absl::StatusOr<std::unique_ptr<Device>> Load(const schema::Container& /*container*/,
                                             const std::string& driver_library, int index) {
  return GpuTarget(driver_library, index).status();
}

}  // namespace hvm::vm::cuda
