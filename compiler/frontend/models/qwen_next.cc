// Qwen3-Next and Qwen3.5: three layers of Gated DeltaNet for each one of gated attention.
#include "compiler/frontend/layers/experts.h"
#include "compiler/frontend/layers/recurrent.h"
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::qwen_next {
namespace {

using FeedForward = Value* (*)(const Module& self, Value* x);

template <DeltaProjections kStored, FeedForward kFeedForward>
Value* QwenNext(const Module& model, Step& step) {
  const Json& config = model.config();
  const bool bias = config["attention_bias"].Flag();
  const AttentionOptions attention = {
      .qkv_bias = bias,
      .output_bias = bias,
      .head_norms = Gain::kLessOne,
      .rope = RopeAngles(config, step.positions(), /*partial=*/true),
      .gated = true};
  const int64_t interval = config["full_attention_interval"].Size();
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    Value* y = RmsNorm(layer["input_layernorm"], x, Gain::kLessOne);
    x = Add(x, IsRecurrent(layer, (layer.layer() + 1) % interval != 0)
                   ? GatedDeltaNet(layer["linear_attn"], y, step, kStored)
                   : SelfAttention(layer["self_attn"], y, step, attention));
    y = RmsNorm(layer["post_attention_layernorm"], x, Gain::kLessOne);
    x = Add(x, kFeedForward(layer["mlp"], y));
  }
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x), Gain::kLessOne));
}

Value* Dense(const Module& self, Value* x) { return GatedMlp(self, x); }

Value* Sparse(const Module& self, Value* x) {
  Mixture mixture = QwenMixture(self.config(), /*shares=*/true);
  mixture.router.normalizes = true;
  return MixtureOfExperts(self, x, mixture);
}

Value* SparseOrDense(const Module& self, Value* x) {
  if (!IsSparse(self)) return GatedMlp(self, x);
  return MixtureOfExperts(self, x, QwenMixture(self.config(), /*shares=*/true));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 248320, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32,
  "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "hidden_act": "silu",
  "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
  "partial_rotary_factor": 0.25, "full_attention_interval": 4, "linear_conv_kernel_dim": 4,
  "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
  "linear_num_value_heads": 32})";
constexpr const char* kSparseDefaults = R"({
  "hidden_size": 2048, "num_hidden_layers": 40, "num_key_value_heads": 2, "num_experts": 256,
  "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})";
constexpr const char* kNextDefaults = R"({
  "vocab_size": 151936, "intermediate_size": 5632, "num_hidden_layers": 48, "num_experts": 512,
  "num_experts_per_tok": 10, "norm_topk_prob": true, "decoder_sparse_step": 1})";

}  // namespace

std::vector<Family> Families() {
  using enum DeltaProjections;
  const std::vector<std::string> unneeded = {"mtp", "visual"};
  return {{.model_type = "qwen3_5_text",
           .classes = {"Qwen3_5ForCausalLM"},
           .defaults = {kDefaults},
           .unneeded = unneeded,
           .decoder = QwenNext<kApart, Dense>},
          {.model_type = "qwen3_5",
           .classes = {"Qwen3_5ForConditionalGeneration", "Qwen3_5ForCausalLM"},
           .text_model = "qwen3_5_text"},
          {.model_type = "qwen3_5_moe_text",
           .classes = {"Qwen3_5MoeForCausalLM"},
           .defaults = {kDefaults, kSparseDefaults},
           .unneeded = unneeded,
           .decoder = QwenNext<kApart, Sparse>},
          {.model_type = "qwen3_5_moe",
           .classes = {"Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeForCausalLM"},
           .text_model = "qwen3_5_moe_text"},
          {.model_type = "qwen3_next",
           .classes = {"Qwen3NextForCausalLM"},
           .defaults = {kDefaults, kSparseDefaults, kNextDefaults},
           .unneeded = unneeded,
           .decoder = QwenNext<kByKeyHead, SparseOrDense>}};
}

}  // namespace hvm::hf::qwen_next
