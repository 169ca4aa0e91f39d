// GGUF's architectures, and their metadata as config.json. Failures throw ir::GraphError.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "compiler/frontend/checkpoint/gguf/file.h"
#include "compiler/frontend/checkpoint/json.h"

namespace hvm::hf::gguf {

// The tensor that holds Llama 3's scaling of RoPE, and so is part of the settings.
inline constexpr const char* kRopeFactors = "rope_freqs.weight";

// What a general.architecture is in transformers, and what the converter does to it.
struct Dialect {
  std::string_view architecture;
  std::string_view model_type;
  DType half = DType::kF16;     // bf16 where activations pass f16's range.
  bool pairs_features = false;  // Of the rows of Q and K.
  bool adds_one = false;        // To the norms' weights.
  // A module that has another name than usual.
  std::pair<std::string_view, std::string_view> renaming = {};
  // The last of so many layers attends to everything, and the others slide. 0 if none does.
  int64_t window_period = 0;
  // Queries are scaled by hidden_size / heads, and not by the head size, in the model of so many
  // layers. The file does not say so.
  int64_t layers_of_largest = 0;
};

const Dialect& FindDialect(const File& file);
Json ConfigOf(const File& file, const Dialect& dialect);

}  // namespace hvm::hf::gguf
