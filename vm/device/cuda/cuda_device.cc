#include "vm/device/cuda/cuda_device.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "schema/base/status.h"
#include "vm/device/cuda/context.h"
#include "vm/device/cuda/gemm_library.h"
#include "vm/device/cuda/gpu.h"
#include "vm/device/cuda/launcher.h"
#include "vm/device/cuda/queue.h"
#include "vm/device/cuda/virtual_arena.h"
#include "vm/device/weights.h"
#include "vm/errors.h"

namespace hvm::vm::cuda {
namespace {

constexpr int kPortableClusterBlocks = 8;

// A handle together with the context that it needs, for memory that may outlive the device.
template <typename OwnedHandle>
struct Allocation {
  explicit Allocation(std::shared_ptr<const Context> owner)
      : context(std::move(owner)), handle(*context) {}

  std::shared_ptr<const Context> context;
  OwnedHandle handle;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(std::shared_ptr<const Context> context, const schema::Program& program)
      : context_(std::move(context)),
        driver_(context_->driver()),
        program_(program),
        name_(absl::StrCat("cuda:", context_->gpu().index)) {}

  absl::Status Load(const schema::Container& container, const std::string& driver_library) {
    if (HasGemm(program_)) HVM_RETURN_IF_ERROR(LoadGemmLibrary(driver_library));
    for (const schema::Kernel& kernel : program_.kernels) {
      HVM_RETURN_IF_ERROR(context_->Enter([&] { return LoadKernel(container, kernel); }));
    }
    HVM_ASSIGN_OR_RETURN(weights_, LoadWeights(container, *this));
    return absl::OkStatus();
  }

  const schema::Program& program() const override { return program_; }
  const std::string& name() const override { return name_; }
  bool is_host() const override { return false; }
  int multiprocessors() const override { return context_->gpu().multiprocessors; }
  std::span<const int64_t> weights() const override { return weights_.addresses; }

  absl::StatusOr<bool> CanAddress(const std::byte* pointer) const override {
    return context_->Enter([&]() -> absl::StatusOr<bool> {
      CUdeviceptr seen_by_kernels = 0;
      const CUresult result = driver_.cuPointerGetAttribute(
          &seen_by_kernels, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, Address(pointer));
      if (result == CUDA_ERROR_INVALID_VALUE) return false;
      HVM_RETURN_IF_ERROR(driver_.Check(result, "cuPointerGetAttribute"));
      // Kernels may see registered host memory at another address.
      return seen_by_kernels == Address(pointer);
    });
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) const override {
    auto owner = std::make_shared<Allocation<OwnedDeviceMemory>>(context_);
    const absl::Status status = context_->Enter([&] {
      return HVM_DRIVER_CALL(driver_, cuMemAlloc, owner->handle.out(), std::max<int64_t>(bytes, 1));
    });
    if (!status.ok()) return Prefixed(absl::StrCat("cannot allocate ", bytes, " bytes"), status);
    return Memory(owner, reinterpret_cast<std::byte*>(owner->handle.get()));
  }

  // With unified addressing, which every 64-bit Linux driver has, mapped memory has one address.
  absl::StatusOr<Memory> AllocatePinned(int64_t bytes) const override {
    auto owner = std::make_shared<Allocation<OwnedPinnedMemory>>(context_);
    HVM_RETURN_IF_ERROR(context_->Enter([&] {
      return HVM_DRIVER_CALL(driver_, cuMemHostAlloc, owner->handle.out(), bytes,
                             CU_MEMHOSTALLOC_DEVICEMAP);
    }));
    return Memory(owner, static_cast<std::byte*>(owner->handle.get()));
  }

  absl::StatusOr<int64_t> FreeBytes() const override {
    size_t free = 0;
    size_t total = 0;
    HVM_RETURN_IF_ERROR(
        context_->Enter([&] { return HVM_DRIVER_CALL(driver_, cuMemGetInfo, &free, &total); }));
    return static_cast<int64_t>(free);
  }

  absl::StatusOr<std::unique_ptr<Arena>> NewArena(Growth growth) const override {
    return ReserveArena(*context_, growth);
  }

  absl::StatusOr<std::unique_ptr<Queue>> NewQueue(const QueueOptions& options) const override {
    return OpenQueue(*context_, kernels_, static_cast<CUstream>(options.stream));
  }

 private:
  absl::Status LoadGemmLibrary(const std::string& driver_library) {
    auto library = OpenGemmLibrary(driver_library, context_->gpu().index);
    if (absl::IsFailedPrecondition(library.status())) {
      return Unsupported("it was tuned to use cuBLASLt, but ", library.status().message(),
                         "; install CUDA's cuBLAS, or compile the model without tuning");
    }
    HVM_ASSIGN_OR_RETURN(gemm_library_, std::move(library));
    return absl::OkStatus();
  }

  absl::Status LoadKernel(const schema::Container& container, const schema::Kernel& kernel) {
    if (kernel.gemm) {
      kernels_.push_back({.description = &kernel, .library = gemm_library_.get()});
      return absl::OkStatus();
    }
    const auto located = [&](const absl::Status& status) {
      return Prefixed(absl::StrCat("cannot load kernel '", kernel.name, "'"), status);
    };
    const schema::SegmentId code =
        UsesAddedPtx(context_->gpu().architecture, program_) ? kernel.ptx : kernel.binary;
    const auto [entry, is_new] = modules_.try_emplace(code, *context_);
    OwnedModule& module = entry->second;
    if (is_new) {
      HVM_ASSIGN_OR_RETURN(std::string image, container.Read(code));
      CUresult result = driver_.cuModuleLoadData(module.out(), image.c_str());
      // Not every GPU takes the cubins of its major version: a Jetson wants its own.
      const bool is_rejected =
          result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_INVALID_IMAGE;
      if (is_rejected && kernel.ptx != schema::kNoSegment && kernel.ptx != code) {
        HVM_ASSIGN_OR_RETURN(image, container.Read(kernel.ptx));
        result = driver_.cuModuleLoadData(module.out(), image.c_str());
      }
      HVM_RETURN_IF_ERROR(located(driver_.Check(result, "cuModuleLoadData")));
    }
    CUfunction function = nullptr;
    HVM_RETURN_IF_ERROR(located(HVM_DRIVER_CALL(driver_, cuModuleGetFunction, &function,
                                                module.get(), kernel.name.c_str())));
    const auto allow = [&](CUfunction_attribute attribute, int64_t value) {
      return located(HVM_DRIVER_CALL(driver_, cuFuncSetAttribute, function, attribute,
                                     static_cast<int>(value)));
    };
    // Entries of the kernel table may share a function and differ in their shared memory.
    int64_t shared_bytes = SharedBytesOfLaunch(context_->gpu(), kernel, 1);
    for (const LoadedKernel& other : kernels_) {
      if (other.function != function) continue;
      shared_bytes =
          std::max(shared_bytes, SharedBytesOfLaunch(context_->gpu(), *other.description, 1));
    }
    if (shared_bytes > 0) {
      HVM_RETURN_IF_ERROR(allow(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes));
    }
    if (kernel.cluster_x * kernel.cluster_y * kernel.cluster_z > kPortableClusterBlocks) {
      HVM_RETURN_IF_ERROR(allow(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
    }
    kernels_.push_back({&kernel, function});
    return located(CheckClusterFits(*context_, kernels_.back()));
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  const schema::Program& program_;
  std::string name_;
  std::map<schema::SegmentId, OwnedModule> modules_;
  std::unique_ptr<GemmLibrary> gemm_library_;
  std::vector<LoadedKernel> kernels_;
  LoadedWeights weights_;
};

}  // namespace

absl::StatusOr<std::string> GpuTarget(const std::string& driver_library, int index) {
  HVM_ASSIGN_OR_RETURN(const Gpu gpu, FindGpu(driver_library, index));
  return BestTarget(gpu);
}

absl::StatusOr<std::string> GpuName(const std::string& driver_library, int index) {
  HVM_ASSIGN_OR_RETURN(const Gpu gpu, FindGpu(driver_library, index));
  std::array<char, 256> name = {};
  HVM_RETURN_IF_ERROR(
      HVM_DRIVER_CALL(gpu.driver, cuDeviceGetName, name.data(), name.size(), gpu.handle));
  return std::string(name.data());
}

absl::StatusOr<std::unique_ptr<Device>> Load(const schema::Container& container,
                                             const std::string& driver_library, int index) {
  const absl::StatusOr<Gpu> gpu = FindGpu(driver_library, index);
  if (absl::IsFailedPrecondition(gpu.status())) {
    return Unsupported(gpu.status().message(), "; to run without a GPU, use the cpu target");
  }
  HVM_RETURN_IF_ERROR(gpu.status());
  HVM_ASSIGN_OR_RETURN(const schema::Program* program, ChooseProgram(*gpu, container.manifest()));
  HVM_ASSIGN_OR_RETURN(std::shared_ptr<const Context> context, Context::Retain(*gpu));
  auto device = std::make_unique<CudaDevice>(std::move(context), *program);
  HVM_RETURN_IF_ERROR(device->Load(container, driver_library));
  return device;
}

}  // namespace hvm::vm::cuda
