// GGUF's types of tensor. A quantised row is a run of blocks, each with its codes and its scales.
#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/frontend/checkpoint/safetensors.h"
#include "compiler/weights/channels.h"

namespace hvm::hf::gguf {

struct ElementType {
  uint32_t id;
  std::string_view name;
  int block_weights = 0;  // 0 if the type is not supported.
  int block_bytes = 0;
  weights::Format format = {};
  weights::Channel (*read_row)(const uint8_t* blocks, int64_t depth) = nullptr;  // Null for floats.
};

// Null if there is none.
const ElementType* FindElementType(uint32_t id);
// Likewise, among the quantised ones.
const ElementType* FindBlockType(std::string_view name);

// A matrix of floats that knows its rows' codes. Throws GraphError if it has another shape.
ir::ConstantPtr ReadBlocks(const StoredTensor& tensor, const ElementType& element,
                           const ir::TensorType& type);

}  // namespace hvm::hf::gguf
