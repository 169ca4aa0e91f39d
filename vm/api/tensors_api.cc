#include <utility>

#include "schema/base/c_abi.h"
#include "schema/base/status.h"
#include "vm/api/handles.h"
#include "vm/errors.h"

namespace hvm::vm {

static_assert(HVM_F64 + 1 == kInterfaceDTypeCount && HVM_F32 == static_cast<int>(DType::kF32));

hvm_tensors* NewTensors(std::vector<OwnedTensor> tensors) {
  auto handle = std::make_unique<hvm_tensors>();
  handle->owned = std::move(tensors);
  for (const OwnedTensor& tensor : handle->owned) {
    handle->views.push_back({.struct_size = sizeof(hvm_tensor),
                             .name = tensor.name.c_str(),
                             .data = tensor.data.get(),
                             .dtype = static_cast<hvm_dtype>(tensor.dtype),
                             .memory = tensor.memory == MemoryKind::kHost ? HVM_HOST : HVM_DEVICE,
                             .rank = tensor.shape.size(),
                             .shape = tensor.shape.data()});
  }
  return handle.release();
}

absl::StatusOr<MemoryKind> ReadMemoryKind(hvm_memory memory) {
  if (memory == HVM_HOST) return MemoryKind::kHost;
  if (memory == HVM_DEVICE) return MemoryKind::kDevice;
  return Invalid("the kind of memory is ", memory, "; use HVM_HOST or HVM_DEVICE");
}

absl::Status ReadTensors(const hvm_tensor* tensors, size_t count, std::vector<TensorView>& views) {
  views.clear();
  if (tensors == nullptr && count > 0) return Invalid("a list of ", count, " tensors is NULL");
  for (size_t i = 0; i < count; ++i) {
    HVM_ASSIGN_OR_RETURN(const hvm_tensor tensor, c_abi::ReadStruct(tensors, "hvm_tensor", i));
    if (tensor.name == nullptr) return Invalid("tensor ", i, " has no name");
    if (tensor.dtype < 0 || tensor.dtype >= kInterfaceDTypeCount) {
      return Invalid("tensor '", tensor.name, "' has the unknown type ", tensor.dtype);
    }
    if (tensor.shape == nullptr && tensor.rank > 0) {
      return Invalid("tensor '", tensor.name, "' has rank ", tensor.rank, " but no shape");
    }
    HVM_ASSIGN_OR_RETURN(const MemoryKind memory, ReadMemoryKind(tensor.memory));
    const TensorView view = {.name = tensor.name,
                             .dtype = static_cast<DType>(tensor.dtype),
                             .shape = {tensor.shape, tensor.rank},
                             .strides = tensor.strides,
                             .data = static_cast<std::byte*>(tensor.data),
                             .memory = memory};
    if (!DenseBytes(view.dtype, view.shape)) {
      return Invalid("tensor '", view.name, "' has the impossible shape ",
                     TypeString(view.dtype, view.shape));
    }
    views.push_back(view);
  }
  return absl::OkStatus();
}

}  // namespace hvm::vm

size_t hvm_tensors_count(const hvm_tensors* tensors) {
  return tensors == nullptr ? 0 : tensors->views.size();
}

const hvm_tensor* hvm_tensors_get(const hvm_tensors* tensors, size_t index) {
  return index < hvm_tensors_count(tensors) ? &tensors->views[index] : nullptr;
}

void hvm_tensors_free(hvm_tensors* tensors) { delete tensors; }
