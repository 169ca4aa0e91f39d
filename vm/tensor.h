// Tensors as callers describe them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "schema/dtype.h"

namespace hvm::vm {

enum class MemoryKind : uint8_t { kHost, kDevice };

// Keeps host or device memory alive.
using Memory = std::shared_ptr<std::byte>;

// Larger sizes are refused, so that rounding them up or adding a few cannot overflow.
inline constexpr int64_t kMaxBytes = int64_t{1} << 56;

constexpr int64_t AlignUp(int64_t value, int64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// Empty if a dimension is negative or the size exceeds kMaxBytes.
std::optional<int64_t> DenseBytes(DType dtype, std::span<const int64_t> shape);

// "f32[2, 3]".
std::string TypeString(DType dtype, std::span<const int64_t> shape);

// Owns nothing. Its size has been checked with DenseBytes.
struct TensorView {
  const char* name = "";
  DType dtype = DType::kF32;
  std::span<const int64_t> shape;
  const int64_t* strides = nullptr;  // In elements. Null means dense.
  std::byte* data = nullptr;
  MemoryKind memory = MemoryKind::kHost;

  int64_t bytes() const { return DenseBytes(dtype, shape).value_or(0); }
  bool IsDense() const;
  // From its lowest byte to its highest.
  std::span<const std::byte> Extent() const;
};

// A dense tensor that the VM made.
struct OwnedTensor {
  std::string name;
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  Memory data;
  MemoryKind memory = MemoryKind::kHost;

  TensorView view() const { return {name.c_str(), dtype, shape, nullptr, data.get(), memory}; }
};

}  // namespace hvm::vm
