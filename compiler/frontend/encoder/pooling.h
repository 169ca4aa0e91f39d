// The modules that sentence-transformers runs after a transformer.
#pragma once

#include "compiler/frontend/encoder/sentence_model.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

// [batch, sequence, hidden] and a bool[batch, sequence] mask to f32[batch, hidden].
ir::Value* Pool(Pooling pooling, ir::Value* x, ir::Value* mask);
// Likewise by all of the model's modules, to f32[batch, N].
ir::Value* Embedding(const SentenceModel& model, ir::Value* x, ir::Value* mask);

}  // namespace hvm::hf
