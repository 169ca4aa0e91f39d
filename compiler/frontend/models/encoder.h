// BERT and its kin, with a classification head or else sentence-transformers' pooling.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/layers/layers.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

struct Encoder {
  ir::Module module;
  int64_t vocabulary;
  int64_t context;
};

// The values of `model_type` that BuildEncoder takes.
std::vector<std::string> EncoderTypes();
Encoder BuildEncoder(const std::string& folder, const Json& config, Layers& layers);

}  // namespace hvm::hf
