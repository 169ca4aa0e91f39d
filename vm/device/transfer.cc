#include "vm/device/transfer.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm {
namespace {

absl::Status CopyNow(const RowCopy& copy) {
  CopyOnHost(copy);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Memory> AllocateOnHost(int64_t bytes) {
  void* data =
      std::aligned_alloc(kArenaAlignment, AlignUp(std::max<int64_t>(bytes, 1), kArenaAlignment));
  if (data == nullptr) return OutOfMemory("cannot allocate ", bytes, " bytes of host memory");
  return Memory(static_cast<std::byte*>(data), [](std::byte* start) { std::free(start); });
}

void CopyOnHost(const RowCopy& copy) {
  for (int64_t row = 0; row < copy.count; ++row) {
    std::memcpy(copy.to + row * copy.to_pitch, copy.from + row * copy.from_pitch, copy.bytes);
  }
}

absl::Status AllocateData(const Device& device, OwnedTensor& tensor) {
  const int64_t bytes = tensor.view().bytes();
  HVM_ASSIGN_OR_RETURN(tensor.data, tensor.memory == MemoryKind::kHost ? AllocateOnHost(bytes)
                                                                       : device.Allocate(bytes));
  return absl::OkStatus();
}

bool Transfer::NeedsPacking(const TensorView& tensor) const {
  return !device_.is_host() && tensor.memory == MemoryKind::kHost && !tensor.IsDense();
}

template <typename CopyRows>
absl::Status Transfer::Walk(const TensorView& tensor, std::byte* dense, Direction direction,
                            const CopyRows& copy_rows) {
  if (tensor.bytes() == 0) return absl::OkStatus();
  const int64_t element = ByteSize(tensor.dtype);

  // Innermost first, starting from the bytes of an element, and merged wherever both sides allow.
  axes_.assign(1, {element, 1, 1});
  int64_t dense_stride = element;
  for (size_t i = tensor.shape.size(); i-- > 0;) {
    if (tensor.shape[i] == 1) continue;
    Axis axis = {tensor.shape[i], dense_stride,
                 tensor.strides == nullptr ? dense_stride : tensor.strides[i] * element};
    if (direction == Direction::kScatter) std::swap(axis.to_stride, axis.from_stride);
    dense_stride *= axis.size;
    Axis& inner = axes_.back();
    if (axis.to_stride == inner.size * inner.to_stride &&
        axis.from_stride == inner.size * inner.from_stride) {
      inner.size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  RowCopy first =
      direction == Direction::kGather ? RowCopy{dense, tensor.data} : RowCopy{tensor.data, dense};
  first.bytes = std::exchange(axes_.front().size, 1);

  const auto usable_rows = [&](const Axis& axis) {
    const auto [low, high] = std::minmax(axis.to_stride, axis.from_stride);
    return low >= first.bytes && high <= RowCopy::kMaxPitch ? axis.size : 1;
  };
  if (Axis& rows = *std::ranges::max_element(axes_, {}, usable_rows); usable_rows(rows) > 1) {
    first.count = std::exchange(rows.size, 1);
    first.to_pitch = rows.to_stride;
    first.from_pitch = rows.from_stride;
  }

  const int64_t copies = dense_stride / (first.bytes * first.count);
  for (int64_t index = 0; index < copies; ++index) {
    RowCopy copy = first;
    int64_t rest = index;
    for (const Axis& axis : axes_) {
      copy.to += rest % axis.size * axis.to_stride;
      copy.from += rest % axis.size * axis.from_stride;
      rest /= axis.size;
    }
    HVM_RETURN_IF_ERROR(copy_rows(copy));
  }
  return absl::OkStatus();
}

absl::Status Transfer::Gather(const TensorView& from, std::byte* dense) {
  if (!NeedsPacking(from)) {
    return Walk(from, dense, Direction::kGather,
                [&](const RowCopy& copy) { return queue_.Copy(copy); });
  }
  // Earlier runs may still be writing the tensor.
  HVM_RETURN_IF_ERROR(queue_.Synchronize());
  packed_.resize(from.bytes());
  HVM_RETURN_IF_ERROR(Walk(from, packed_.data(), Direction::kGather, CopyNow));
  HVM_RETURN_IF_ERROR(queue_.Copy({dense, packed_.data(), from.bytes()}));
  return queue_.Synchronize();
}

absl::Status Transfer::Scatter(std::byte* dense, const TensorView& to) {
  if (!NeedsPacking(to)) {
    return Walk(to, dense, Direction::kScatter,
                [&](const RowCopy& copy) { return queue_.Copy(copy); });
  }
  packed_.resize(to.bytes());
  HVM_RETURN_IF_ERROR(queue_.Copy({packed_.data(), dense, to.bytes()}));
  HVM_RETURN_IF_ERROR(queue_.Synchronize());
  return Walk(to, packed_.data(), Direction::kScatter, CopyNow);
}

}  // namespace hvm::vm
