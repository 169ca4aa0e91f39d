#include <map>
#include <string>

#include "absl/strings/substitute.h"
#include "tests/vm/programs.h"

#if HVM_CUDA
#include "compiler/toolchain/nvrtc.h"
#include "tests/vm/kernels_text.h"
#include "vm/device/cuda/cuda_device.h"
#endif

namespace hvm::vm {

#if HVM_CUDA

namespace {

// Wraps a function of kernels.h as the compiler wraps its own kernels, which the fake driver needs.
std::string KernelSource(const schema::Kernel& kernel) {
  std::string parameters;
  std::string arguments;
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const schema::ParameterKind kind = kernel.parameters[i];
    const char* type = kind == schema::ParameterKind::kPointer ? "Pointer"
                       : kind == schema::ParameterKind::kI32   ? "int"
                                                               : "long long";
    absl::SubstituteAndAppend(&parameters, "$0$1 a$2", i == 0 ? "" : ", ", type, i);
    absl::SubstituteAndAppend(&arguments, ", a$0", i);
  }
  return absl::Substitute(R"(#include "compiler/kernels/cuda/intrinsics.cuh"
#define HVM_ENTRY $0
namespace hvm::kernel::HVM_ENTRY {
$1
struct Pointer {
  long long address;
  template <typename T> operator T*() const { return (T*)address; }
};
extern "C" __global__ void HVM_ENTRY($3) {
  LaunchDependents();
  WaitForPredecessor();
  if (ThreadIndex() == 0) $2({BlockIndex(), 0, 0}$4);
}
})",
                          kernel.name, kKernelsText, kernel.name.substr(std::string("Run").size()),
                          parameters, arguments);
}

Platform Compile() {
  const absl::StatusOr<std::string> target = cuda::GpuTarget(cuda::kDriverLibrary, 0);
  if (!target.ok()) return {};
  Platform platform = {.target = *target, .driver = cuda::kDriverLibrary};
  const auto nvrtc = toolchain::LoadNvrtc(*target).value();
  for (const schema::Kernel& kernel : TwoAffines().kernels) {
    const std::string source = KernelSource(kernel);
    platform.kernels[kernel.name] = {
        nvrtc->Compile({kernel.name, source}, toolchain::IncludedBy(source)).value(), source};
  }
  return platform;
}

}  // namespace

Platform GpuPlatform() {
  static const Platform kPlatform = Compile();
  return kPlatform;
}

#else

Platform GpuPlatform() { return {}; }

#endif

}  // namespace hvm::vm
