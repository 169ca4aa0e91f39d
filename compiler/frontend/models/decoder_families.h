// What config.json says of a decoder, with its model class's defaults for what it leaves out.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/layers/layers.h"
#include "compiler/frontend/layers/rotary.h"

namespace hvm::hf {

struct DecoderSpec {
  struct Layer {
    int64_t window = 0;  // 0 is none.
    double scale = 1;    // Of the attention scores.
  };

  Json config;
  int64_t vocabulary, context, hidden, intermediate, heads, kv_heads, head_size;
  std::vector<Layer> layers;
  Activation activation;
  Norm norm = Norm::kRms;
  double epsilon;
  bool tied;

  // Learned positions, biases everywhere, no gate, and names of its own. Else it is Llama's kin.
  bool gpt2 = false;
  Rotary global_rotary, local_rotary;
  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  bool head_norms = false;  // Of each query and key.
  bool post_norms = false;  // Of each branch, before it joins the residual.
  bool scales_embedding = false;
  double score_cap = 0, logit_cap = 0;
};

std::vector<std::string> DecoderTypes();

// Nothing if `model_type` is not one of them.
std::optional<DecoderSpec> FindDecoder(const std::string& model_type, const Json& config);

}  // namespace hvm::hf
