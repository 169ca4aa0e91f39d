// The shell of every decoder. It declares a step's inputs and state as schema/step.h lays
// them down, picks the rows that want logits, and samples.
#pragma once

#include <cstdint>

#include "compiler/frontend/layers/step.h"
#include "compiler/ir/graph.h"
#include "schema/language_model.h"

namespace hvm::hf {

struct Decoder {
  ir::Module module;
  schema::LanguageModel model;  // All but what the tokenizer and generation_config.json say.
};

// `stored` is the type that the model will be stored in, and so the KV cache's.
Decoder BuildDecoder(const Body& body, int64_t context, DType stored);

}  // namespace hvm::hf
