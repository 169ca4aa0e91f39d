#include "vm/device/cuda/gpu.h"

#include <algorithm>
#include <charconv>
#include <compare>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm::cuda {
namespace {

// Ordered by preference: machine code needs no compiling at load.
struct Target {
  bool is_cubin = false;  // As in sm_80. The PTX of compute_80 also runs on every later GPU.
  int architecture = 0;
  bool is_exact = false;  // As in sm_90a, whose instructions later GPUs need not have.

  auto operator<=>(const Target&) const = default;

  bool RunsOn(int gpu) const {
    if (is_exact) return gpu == architecture;
    return gpu >= architecture && (!is_cubin || gpu / 10 == architecture / 10);
  }
};

std::optional<Target> ParseTarget(std::string_view name) {
  if (!name.starts_with("sm_") && !name.starts_with("compute_")) return std::nullopt;
  Target target = {.is_cubin = name.starts_with("sm_"), .is_exact = name.ends_with('a')};
  const char* begin = name.data() + name.find('_') + 1;
  const char* end = name.data() + name.size() - (target.is_exact ? 1 : 0);
  const auto [stop, error] = std::from_chars(begin, end, target.architecture);
  if (error != std::errc() || stop != end) return std::nullopt;
  return target;
}

// What `gpu` would run of a program: its PTX, if it has any and its cubins are for another GPU.
std::optional<Target> TargetOn(int gpu, const schema::Program& program) {
  std::optional<Target> target = ParseTarget(program.target);
  if (target && program.ptx_driver != 0 && !target->RunsOn(gpu)) target->is_cubin = false;
  return target;
}

// A failure's message completes "the program ...".
absl::Status CheckSupport(const Gpu& gpu, const schema::Program& program) {
  const std::optional<Target> target = TargetOn(gpu.architecture, program);
  if (!target) return Unsupported("is not for an NVIDIA GPU");
  if (!target->RunsOn(gpu.architecture)) return Unsupported("is for another GPU");
  for (const std::string& feature : program.features) {
    if (schema::IsVmFeature(feature)) continue;
    return Unsupported("needs '", feature, "' from a later hidet-vm");
  }
  const int32_t driver =
      UsesAddedPtx(gpu.architecture, program) ? program.ptx_driver : program.min_driver;
  if (gpu.driver.version() < driver) {
    return Unsupported("needs a driver for CUDA ", VersionString(driver), ", and this one is for ",
                       VersionString(gpu.driver.version()));
  }
  for (const schema::Kernel& kernel : program.kernels) {
    if (kernel.shared_bytes > gpu.max_shared_bytes) {
      return Unsupported("needs ", kernel.shared_bytes, " bytes of shared memory, and there are ",
                         gpu.max_shared_bytes);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Gpu> FindGpu(const std::string& driver_library, int index) {
  Gpu gpu = {.index = index};
  HVM_ASSIGN_OR_RETURN(gpu.driver, Driver::Load(driver_library));
  const Driver& driver = gpu.driver;
  int count = 0;
  HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver, cuDeviceGetCount, &count));
  if (index < 0 || index >= count) {
    return Unsupported("there is no GPU ", index, ": the driver sees ", count, ", numbered from 0");
  }
  HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver, cuDeviceGet, &gpu.handle, index));
  const auto query = [&](CUdevice_attribute attribute, int& value) {
    return HVM_DRIVER_CALL(driver, cuDeviceGetAttribute, &value, attribute, gpu.handle);
  };
  int major = 0;
  int minor = 0;
  HVM_RETURN_IF_ERROR(query(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, major));
  HVM_RETURN_IF_ERROR(query(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, minor));
  HVM_RETURN_IF_ERROR(
      query(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu.max_shared_bytes));
  HVM_RETURN_IF_ERROR(query(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.multiprocessors));
  HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver, cuDeviceTotalMem, &gpu.memory_bytes, gpu.handle));
  gpu.architecture = major * 10 + minor;
  return gpu;
}

int64_t SharedBytesOfLaunch(const Gpu& gpu, const schema::Kernel& kernel, int64_t blocks) {
  constexpr int64_t kReservedBytes = 1024;  // By the driver, for each block.
  constexpr int64_t kBeyondRounding = 256;
  // Large clusters do not fill each group of multiprocessors.
  const int64_t usable = std::max(gpu.multiprocessors * (kernel.cluster_x > 2 ? 10 : 11) / 11, 1);
  const int64_t share = std::max<int64_t>((blocks + usable - 1) / usable, 1);
  if (share >= kernel.spread_below) return kernel.shared_bytes;
  const int64_t room = ((gpu.max_shared_bytes + kReservedBytes) / (share + 1)) - kReservedBytes;
  return std::max(kernel.shared_bytes, room + kBeyondRounding);
}

std::string BestTarget(const Gpu& gpu) {
  return absl::StrCat("sm_", gpu.architecture, gpu.architecture == 90 ? "a" : "");
}

bool UsesAddedPtx(int architecture, const schema::Program& program) {
  return TargetOn(architecture, program) != ParseTarget(program.target);
}

absl::StatusOr<const schema::Program*> ChooseProgram(const Gpu& gpu,
                                                     const schema::Manifest& manifest) {
  const schema::Program* best = nullptr;
  std::vector<std::string> reasons;
  for (const schema::Program& program : manifest.programs) {
    if (const absl::Status support = CheckSupport(gpu, program); !support.ok()) {
      reasons.push_back(absl::StrCat("its ", program.target, " program ", support.message()));
    } else if (best == nullptr ||
               TargetOn(gpu.architecture, program) > TargetOn(gpu.architecture, *best)) {
      best = &program;
    }
  }
  if (best != nullptr) return best;
  return Unsupported("GPU ", gpu.index, " is sm_", gpu.architecture, ", but ",
                     absl::StrJoin(reasons, ", and "), "; compile the model with --target ",
                     BestTarget(gpu));
}

}  // namespace hvm::vm::cuda
