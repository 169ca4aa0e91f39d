#include "vm/device/cuda/virtual_arena.h"

#include <algorithm>
#include <vector>

#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm::cuda {
namespace {

class VirtualArena final : public Arena {
 public:
  VirtualArena(const Context& context, Growth growth)
      : context_(context), driver_(context.driver()), growth_(growth) {
    properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties_.location.id = context.gpu().index;
  }

  ~VirtualArena() override {
    if (base_ == 0) return;
    Empty().IgnoreError();
    context_.Enter([&] { return HVM_DRIVER_CALL(driver_, cuMemAddressFree, base_, reserved_); })
        .IgnoreError();
  }

  absl::Status Reserve() {
    size_t granularity = 0;
    HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuMemGetAllocationGranularity, &granularity,
                                        &properties_, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
    granularity_ = static_cast<int64_t>(granularity);
    reserved_ = AlignUp(static_cast<int64_t>(context_.gpu().memory_bytes), granularity_);
    return HVM_DRIVER_CALL(driver_, cuMemAddressReserve, &base_, reserved_, granularity, 0, 0);
  }

  std::byte* base() const override { return reinterpret_cast<std::byte*>(base_); }

  absl::Status Grow(int64_t bytes) override {
    if (bytes <= mapped_) return absl::OkStatus();
    absl::Status status = OutOfMemory("the GPU has ", context_.gpu().memory_bytes);
    if (bytes <= reserved_) {
      // Growing by a quarter at least keeps the steps few when shapes creep upwards.
      const int64_t spare = growth_ == Growth::kGenerous ? mapped_ / 4 : 0;
      const int64_t generous = std::clamp(mapped_ + spare, bytes, reserved_);
      status = context_.Enter([&] { return MapUpTo(generous); });
      if (absl::IsResourceExhausted(status) && generous > bytes) {
        status = context_.Enter([&] { return MapUpTo(bytes); });
      }
    }
    return Prefixed(absl::StrCat("this run needs ", bytes, " bytes of working memory"), status);
  }

  int64_t usable_bytes() const override { return mapped_; }

  absl::Status Empty() override {
    return context_.Enter([&]() -> absl::Status {
      for (; !steps_.empty(); steps_.pop_back()) {
        const int64_t start = mapped_ - steps_.back();
        HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuMemUnmap, base_ + start, steps_.back()));
        mapped_ = start;
      }
      return absl::OkStatus();
    });
  }

 private:
  absl::Status MapUpTo(int64_t end) {
    const int64_t bytes = AlignUp(end, granularity_) - mapped_;
    const CUdeviceptr start = base_ + mapped_;
    steps_.reserve(steps_.size() + 1);
    CUmemGenericAllocationHandle memory = 0;
    HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuMemCreate, &memory, bytes, &properties_, 0));
    absl::Status status = HVM_DRIVER_CALL(driver_, cuMemMap, start, bytes, 0, memory, 0);
    // From here the mapping alone keeps the memory alive.
    driver_.cuMemRelease(memory);
    HVM_RETURN_IF_ERROR(status);

    const CUmemAccessDesc access = {properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    status = HVM_DRIVER_CALL(driver_, cuMemSetAccess, start, bytes, &access, 1);
    if (!status.ok()) {
      driver_.cuMemUnmap(start, bytes);
      return status;
    }
    steps_.push_back(bytes);
    mapped_ += bytes;
    return absl::OkStatus();
  }

  const Context& context_;
  const Driver& driver_;
  Growth growth_;
  CUmemAllocationProp properties_ = {};
  CUdeviceptr base_ = 0;
  int64_t granularity_ = 0;
  int64_t reserved_ = 0;
  int64_t mapped_ = 0;
  std::vector<int64_t> steps_;  // The size of each mapping, in order.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Arena>> ReserveArena(const Context& context, Growth growth) {
  auto arena = std::make_unique<VirtualArena>(context, growth);
  HVM_RETURN_IF_ERROR(context.Enter([&] { return arena->Reserve(); }));
  return arena;
}

}  // namespace hvm::vm::cuda
