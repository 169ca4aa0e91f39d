// Mistral is Llama with sliding-window attention, which Ministral has in some layers. Ministral 3
// sharpens the attention of late positions, as Llama 4 does. Mixtral has experts.
#include "compiler/frontend/models/prelude.h"
#include "compiler/ops/views.h"

namespace hvm::hf::mistral {
namespace {

Value* Dense(const Module& layer, Value* x) { return GatedMlp(layer["mlp"], x); }

Value* Sparse(const Module& layer, Value* x) {
  const Module block = layer[layer.Has("mlp.gate.weight") ? "mlp" : "block_sparse_moe"];
  return MixtureOfExperts(block, x, MixtralMixture(layer.config()));
}

Value* Stack(const Module& model, Step& step, Value* query_scale,
             Value* (*feed_forward)(const Module& layer, Value* x) = Dense) {
  const bool slides = static_cast<bool>(model.config()["sliding_window"]);
  Value* rope = RopeAngles(model.config(), step.positions());
  Value* x = EmbedTokens(model["embed_tokens"], step.tokens());
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x, SelfAttention(
                   layer["self_attn"], RmsNorm(layer["input_layernorm"], x), step,
                   {.rope = rope, .query_scale = query_scale, .window = Window(layer, slides)}));
    x = Add(x, feed_forward(layer, RmsNorm(layer["post_attention_layernorm"], x)));
  }
  return RmsNorm(model["norm"], step.OutputRows(x));
}

Value* Mistral(const Module& model, Step& step) { return Stack(model, step, nullptr); }

Value* Mixtral(const Module& model, Step& step) {
  if (model.config()["layer_types"]) model.config()["layer_types"].Refuse();
  return Stack(model, step, nullptr, Sparse);
}

Value* Ministral3(const Module& model, Step& step) {
  const Json& config = model.config();
  if (config["layer_types"]) config["layer_types"].Refuse();
  const double beta = RopeParameters(config)["llama_4_scaling_beta"].Real();
  const int64_t original = RopeParameters(config)["original_max_position_embeddings"].Size();
  Value* scale =
      ops::Map("query_scale", {step.positions()}, DType::kF32, [&](const std::vector<ir::Expr>& e) {
        const ir::Expr spans = ir::Cast(e[0] / ir::Integer(original, DType::kI32), DType::kF32);
        return ir::Float(1) + ir::Float(beta) * ir::Call(ir::Fn::kLog, {ir::Float(1) + spans});
      });
  return Stack(model, step, ops::Unsqueeze(scale, {1, 2}));
}

constexpr const char* kDefaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_act": "silu",
  "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
  "sliding_window": 4096, "eos_token_id": 2})";
constexpr const char* kMixtral = R"({
  "rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": null, "num_local_experts": 8,
  "num_experts_per_tok": 2})";
constexpr const char* kMinistral3 = R"({
  "vocab_size": 131072, "num_hidden_layers": 34, "head_dim": 128, "max_position_embeddings": 262144,
  "rms_norm_eps": 1e-5, "sliding_window": null,
  "rope_parameters": {"type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
    "mscale_all_dim": 1, "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1}})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "mistral",
           .classes = {"MistralForCausalLM"},
           .defaults = {kDefaults},
           .decoder = WithLmHead<Mistral>,
           .encoder = {Mistral},
           .embedder_class = "MistralModel"},
          {.model_type = "mixtral",
           .classes = {"MixtralForCausalLM"},
           .defaults = {kDefaults, kMixtral},
           .decoder = WithLmHead<Mixtral>},
          {.model_type = "ministral",
           .classes = {"MinistralForCausalLM", "MistralForCausalLM"},
           .defaults = {kDefaults},
           .decoder = WithLmHead<Mistral>},
          {.model_type = "ministral3",
           .classes = {"Ministral3ForCausalLM"},
           .defaults = {kDefaults, kMinistral3},
           .decoder = WithLmHead<Ministral3>},
          {.model_type = "mistral3",
           .classes = {"Mistral3ForConditionalGeneration"},
           .defaults = {R"({"tie_word_embeddings": true})"},
           .unneeded = {"vision_tower", "multi_modal_projector"},
           .text_model = "mistral"}};
}

}  // namespace hvm::hf::mistral
