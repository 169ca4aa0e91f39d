// gpt-oss: experts with biases and a clamped SwiGLU, and attention with a learned sink for each
// head. Every other layer has a sliding window.
#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::gpt_oss {
namespace {

Mixture ClampedMixture(const Json& config) {
  const ir::Expr limit = ir::Float(config["swiglu_limit"].Positive());
  const ir::Expr alpha = ir::Float(config["swiglu_alpha"].Real());
  const auto swiglu = [=](const std::vector<ir::Expr>& e) {
    const ir::Expr gate = ir::Call(ir::Fn::kMin, {e[0], limit});
    const ir::Expr up = ir::Call(ir::Fn::kMax, {ir::Call(ir::Fn::kMin, {e[1], limit}), -limit});
    return (up + ir::Float(1)) * gate * ir::Call(ir::Fn::kSigmoid, {gate * alpha});
  };
  Mixture mixture = MixtralMixture(config);
  mixture.gate = "router";
  mixture.experts.bias = true;
  mixture.experts.activation = [=](Value* gate, Value* up) {
    return ops::Map("clamped_swiglu", {gate, up}, gate->dtype(), swiglu);
  };
  return mixture;
}

Value* GptOss(const Module& model, Step& step) {
  const Json& config = model.config();
  if (!RopeParameters(config)) RopeParameters(config).Fail("not an object");
  const bool bias = config["attention_bias"].Flag();
  AttentionOptions attention{.qkv_bias = bias,
                             .output_bias = bias,
                             .rope = RopeAngles(config, step.positions()),
                             .sinks = true};
  Mixture mixture = ClampedMixture(config);
  // GGUF has the gate and up apart, and every matrix the usual way round.
  mixture.experts.transposed = model.Has("layers.0.mlp.experts.gate_up_proj");
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    attention.window = Window(layer, layer.layer() % 2 == 0);
    x = Add(x, SelfAttention(layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step,
                             attention));
    Value* y = RmsNorm(layer["post_attention_layernorm"], x);
    x = Add(x, MixtureOfExperts(layer["mlp"], y, mixture));
  }
  return LmHead(model, RmsNorm(model["norm"], step.OutputRows(x)));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
  "num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "attention_bias": true,
  "num_local_experts": 128, "num_experts_per_tok": 4, "swiglu_alpha": 1.702, "swiglu_limit": 7,
  "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "sliding_window": 128,
  "rope_theta": 150000, "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
    "original_max_position_embeddings": 4096}})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "gpt_oss",
           .classes = {"GptOssForCausalLM"},
           .defaults = {kDefaults},
           .decoder = GptOss}};
}

}  // namespace hvm::hf::gpt_oss
