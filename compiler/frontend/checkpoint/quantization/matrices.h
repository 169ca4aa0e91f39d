// The ways in which safetensors checkpoints store a quantised matrix, beside its scales:
//
//   M.weight          F8_E4M3 or I8 codes, or two of e2m1 in a byte   FP8, compressed-tensors,
//   ModelOpt M.weight_packed   whole numbers in I32 words, or e2m1 in bytes    compressed-tensors
//   M.qweight         whole numbers in I32 words, inputs first        AWQ, GPTQ
//   M_blocks          e2m1 in bytes, by blocks of 32                  gpt-oss's MXFP4
//
// A GGUF tensor has its scales within it. Failures throw ir::GraphError.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "compiler/frontend/checkpoint/quantization/config.h"
#include "compiler/frontend/checkpoint/safetensors.h"
#include "compiler/ir/constant.h"

namespace hvm::hf {

// The name that the tensor would have if it were not quantised.
std::string UnquantizedName(const std::string& name);

// Whether it says how to quantise activations or the KV cache, which stay in the model's type.
bool CalibratesActivations(const std::string& name);

struct QuantizedTensor {
  std::string name;
  StoredTensor codes;
  // Another of the checkpoint's tensors, which then counts as read.
  std::function<std::optional<StoredTensor>(const std::string& name)> take;
};

// Floats of the `type` that the matrix would have unquantised, which know their codes.
ir::ConstantPtr ReadQuantized(const QuantizedTensor& tensor, const Quantization& quantization,
                              const ir::TensorType& type, Layout layout);

}  // namespace hvm::hf
