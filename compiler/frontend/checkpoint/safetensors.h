// The safetensors format, in one file or in shards. Failures throw ir::GraphError.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "compiler/frontend/checkpoint/source.h"
#include "compiler/ir/constant.h"

namespace hvm::hf {

// How a module stores its matrix. Only the layer that reads it knows.
enum class Layout : uint8_t { kOutputsFirst, kInputsFirst };

struct StoredTensor {
  std::string origin;   // For messages: its name and its file.
  std::string element;  // As in "BF16".
  ir::Shape shape;
  ir::Bytes bytes;  // A view of the mapped file.

  // Refuses all but F32, F16 and BF16, and a shape other than the `expected`.
  ir::ConstantPtr AsConstant(const ir::Shape& expected) const;
  std::optional<DType> float_type() const;
  // Its bytes as that `type`. Refuses another shape, and elements other than the `expected`.
  ir::ConstantPtr As(const std::string& expected, const ir::TensorType& type) const;
  void RequireShape(const ir::Shape& expected) const;
  // One of the `count` tensors that it is a stack of.
  StoredTensor Part(int64_t index, int64_t count) const;
};

// The tensors of a .safetensors file, or of the shards that a .safetensors.index.json names.
std::map<std::string, StoredTensor> ReadSafetensors(Source& source, const std::string& file);

}  // namespace hvm::hf
