// A GGUF model as the checkpoint that it was converted from. Failures throw ir::GraphError.
#pragma once

#include "compiler/frontend/checkpoint/gguf/file.h"
#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/checkpoint/weights.h"

namespace hvm::hf::gguf {

struct Model {
  Json config;      // As config.json.
  Weights weights;  // By transformers' names, and with what the converter did to them undone.
};

// Refuses an architecture, a setting of it or a tensor that it does not know.
Model Translate(const File& file);

}  // namespace hvm::hf::gguf
