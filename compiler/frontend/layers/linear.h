// Layers that multiply by a matrix, or look up its rows.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/frontend/layers/module.h"

namespace hvm::hf {

// A module whose weight is [outputs, inputs].
struct Projection {
  Module module;
  int64_t outputs;
};

ir::Value* Linear(const Module& self, ir::Value* x, int64_t outputs, bool bias);
// GPT-2's Conv1D: its weight is [inputs, outputs], and it has a bias.
ir::Value* TransposedLinear(const Module& self, ir::Value* x, int64_t outputs);

// The projections' results side by side, from one matmul for each run that is stored alike.
ir::Value* MergedLinear(const std::vector<Projection>& projections, ir::Value* x, bool bias);
// Likewise, but the projections' columns alternate, so that the matmul's epilogue has both of a
// pair. They are the two halves of the merged projections.
ir::Value* InterleavedLinear(const std::vector<Projection>& projections, ir::Value* x, bool bias);

// Rows of a weight that is [rows, hidden_size].
ir::Value* Embed(const Module& self, ir::Value* ids, int64_t rows);
// Of one that is [vocab_size, hidden_size].
ir::Value* EmbedTokens(const Module& self, ir::Value* ids);

// f32 logits, by the model's lm_head.
ir::Value* LmHead(const Module& model, ir::Value* x);

}  // namespace hvm::hf
