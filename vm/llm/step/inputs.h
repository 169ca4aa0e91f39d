// Lays a step out as a decoder's input tensors, all in one block so that one copy uploads them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "vm/llm/step/step.h"
#include "vm/tensor.h"

namespace hvm::vm::llm {

// The symbols of schema::decoder, padding included.
struct StepShape {
  int64_t tokens;
  int64_t sequences;
  int64_t width;
};

// Where a tensor lies depends on the shape alone, so a captured step needs no patching.
class StepInputs {
 public:
  explicit StepInputs(const StepShape& shape);

  int64_t bytes() const { return bytes_; }
  void Write(const Step& step, int32_t page_size, std::byte* block) const;
  // The views refer to this object.
  void AppendViews(std::byte* device_block, std::vector<TensorView>& views) const;

 private:
  enum Index : uint8_t {
    kTokens,
    kPositions,
    kCacheSlots,
    kStarts,
    kLengths,
    kPageTable,
    kReals,
    kIntegers,
    kCount,
  };

  struct Tensor {
    const char* name;
    DType dtype;
    size_t rank;
    std::array<int64_t, 2> shape;
    int64_t offset = 0;
  };

  // A vector's rows are its elements.
  template <typename T = int32_t>
  T* RowOf(Index tensor, int64_t row, std::byte* block) const {
    return reinterpret_cast<T*>(block + tensors_[tensor].offset) + row * tensors_[tensor].shape[1];
  }
  void WriteSampling(const Decoding& decoding, int32_t count_row, int64_t row,
                     std::byte* block) const;

  StepShape shape_;
  std::array<Tensor, kCount> tensors_;
  int64_t bytes_ = 0;
};

}  // namespace hvm::vm::llm
