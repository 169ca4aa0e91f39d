// Self-attention: multi-head, grouped-query (GQA) or multi-query.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/frontend/layers/module.h"
#include "compiler/frontend/layers/norm.h"
#include "compiler/frontend/layers/step.h"

namespace hvm::hf {

struct Heads {
  int64_t queries;  // num_attention_heads
  int64_t keys;     // num_key_value_heads
  int64_t size;     // head_dim

  static Heads FromConfig(const Json& config);
};

// The modules that families name differently.
struct AttentionNames {
  const char* query_norm = "q_norm";
  const char* key_norm = "k_norm";
  const char* output = "o_proj";
};

struct AttentionOptions {
  bool qkv_bias = false;
  bool output_bias = false;
  std::optional<Gain> head_norms;    // QK-norm: q_norm and k_norm, of each head.
  bool projection_norms = false;     // Or of all the heads at once, as in OLMo 2.
  ir::Value* rope = nullptr;         // From RopeAngles. Null leaves the heads as they are.
  std::optional<double> scale;       // Of the scores. By default, 1 / sqrt(head size).
  ir::Value* query_scale = nullptr;  // f32[T, 1, 1], a further factor for each token.
  int64_t window = 0;                // These three are as in Attending.
  bool causal = true;
  double soft_cap = 0;
  bool sinks = false;  // Whether the module has them, as a weight of that name.
  bool gated =
      false;  // Whether q_proj follows each query with a sigmoid gate of that head's result.
  AttentionNames names;
};

// A decoder's whole layer, in Llama's names: q_proj, k_proj, v_proj and o_proj.
ir::Value* SelfAttention(const Module& self, ir::Value* x, Step& step,
                         const AttentionOptions& options);

// What lies between the projections, for a family that has its own. `qkv` is a token's queries,
// keys and values side by side, and the result is [T, heads * head size].
ir::Value* AttendHeads(const Module& self, ir::Value* qkv, Step& step,
                       const AttentionOptions& options);

// An encoder's attention, over x[batch, sequence, hidden], by the modules that project the queries,
// the keys and the values. `bias` is added to the scores. The output projection is the caller's.
ir::Value* BidirectionalAttention(const Module& query, const Module& key, const Module& value,
                                  ir::Value* x, ir::Value* bias);

// Whether a layer has a sliding window. `by_rule` is the family's answer, which layer_types
// overrides.
bool Slides(const Module& layer, bool by_rule);
// sliding_window for a layer that slides, and otherwise 0.
int64_t Window(const Module& layer, bool slides);

}  // namespace hvm::hf
