// Gemma 1 to 3. Gemma 2 normalises each branch's result too, caps scores and logits, and alternates
// local and global layers. Gemma 3 has QK-norm for the cap on scores, and a RoPE for each kind.
#include <cmath>

#include "compiler/frontend/models/prelude.h"

namespace hvm::hf::gemma {
namespace {

Value* Norm(const Module& self, Value* x) { return RmsNorm(self, x, Gain::kLessOne); }

Json Bidirectional(const Module& model) { return model.config()["use_bidirectional_attention"]; }

Value* ScaledEmbedding(const Module& model, Step& step) {
  // Gemma was trained with the factor in the model's own type.
  return Scale(EmbedTokens(model["embed_tokens"], step.tokens()),
               std::sqrt(model.config()["hidden_size"].Size()), model.parameters().stored());
}

AttentionOptions Biases(const Json& config) {
  const bool bias = config["attention_bias"].Flag();
  return {.qkv_bias = bias, .output_bias = bias};
}

Value* Gemma(const Module& model, Step& step) {
  const Json& config = model.config();
  if (Bidirectional(model).Flag()) Bidirectional(model).Refuse();
  Activation activation = FindActivation(config["hidden_act"]);
  // The first Gemma's files say "gelu" and mean its tanh form.
  if (config["hidden_act"].Text() == "gelu") activation = ops::GeluTanh;
  AttentionOptions attention = Biases(config);
  attention.rope = RopeAngles(config, step.positions());
  Value* x = ScaledEmbedding(model, step);
  for (const Module& layer : model.Layers("layers")) {
    x = Add(x,
            SelfAttention(layer["self_attn"], Norm(layer["input_layernorm"], x), step, attention));
    x = Add(x, GatedMlp(layer["mlp"], Norm(layer["post_attention_layernorm"], x),
                        {.activation = activation}));
  }
  return LmHead(model, Norm(model["norm"], step.OutputRows(x)));
}

// Gemma 2 and 3. The last of each `period` layers is global.
Value* Sandwiched(const Module& model, Step& step, AttentionOptions attention,
                  const RopePair& ropes, int64_t period) {
  const Json& config = model.config();
  attention.scale = 1 / std::sqrt(config["query_pre_attn_scalar"].Positive());
  Value* x = ScaledEmbedding(model, step);
  for (const Module& layer : model.Layers("layers")) {
    attention.window = Window(layer, (layer.layer() + 1) % period != 0);
    if (attention.window > 0 && !attention.causal) attention.window = attention.window / 2 + 1;
    attention.rope = attention.window > 0 ? ropes.local : ropes.global;
    Value* y =
        SelfAttention(layer["self_attn"], Norm(layer["input_layernorm"], x), step, attention);
    x = Add(x, Norm(layer["post_attention_layernorm"], y));
    y = GatedMlp(layer["mlp"], Norm(layer["pre_feedforward_layernorm"], x),
                 {.activation = FindActivation(config["hidden_activation"])});
    x = Add(x, Norm(layer["post_feedforward_layernorm"], y));
  }
  return Norm(model["norm"], step.OutputRows(x));
}

template <Value* (*Trunk)(const Module&, Step&)>
Value* WithCappedHead(const Module& model, Step& step) {
  if (Bidirectional(model).Flag()) Bidirectional(model).Refuse();
  return SoftCap(LmHead(model, Trunk(model, step)), model.config()["final_logit_softcapping"]);
}

Value* Gemma2(const Module& model, Step& step) {
  AttentionOptions attention = Biases(model.config());
  attention.soft_cap = model.config()["attn_logit_softcapping"].RealOr(0);
  Value* rope = RopeAngles(model.config(), step.positions());
  return Sandwiched(model, step, attention, {rope, rope}, 2);
}

Value* Gemma3(const Module& model, Step& step) {
  const Json& config = model.config();
  if (config["attn_logit_softcapping"].RealOr(0) != 0) config["attn_logit_softcapping"].Refuse();
  AttentionOptions attention = Biases(config);
  attention.head_norms = Gain::kLessOne;
  attention.causal = !Bidirectional(model).Flag();  // EmbeddingGemma is not.
  const RopePair ropes =
      RopeAnglesByLayerType(config, config["rope_local_base_freq"], step.positions());
  return Sandwiched(model, step, attention, ropes, config["sliding_window_pattern"].Size());
}

constexpr const char* kGemma = R"({
  "vocab_size": 256000, "hidden_size": 3072, "intermediate_size": 24576, "num_hidden_layers": 28,
  "num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256,
  "hidden_act": "gelu_pytorch_tanh", "max_position_embeddings": 8192, "rms_norm_eps": 1e-6,
  "rope_theta": 1e4, "tie_word_embeddings": true, "eos_token_id": 1})";
constexpr const char* kGemma2 = R"({
  "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
  "num_key_value_heads": 4, "hidden_activation": "gelu_pytorch_tanh", "query_pre_attn_scalar": 256,
  "sliding_window": 4096, "attn_logit_softcapping": 50,
  "final_logit_softcapping": 30})";
constexpr const char* kGemma3 = R"({
  "vocab_size": 262208, "max_position_embeddings": 131072, "sliding_window_pattern": 6,
  "attn_logit_softcapping": null, "final_logit_softcapping": null, "rope_theta": 1e6,
  "rope_local_base_freq": 1e4})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "gemma",
           .classes = {"GemmaForCausalLM"},
           .defaults = {kGemma},
           .decoder = Gemma},
          {.model_type = "gemma2",
           .classes = {"Gemma2ForCausalLM"},
           .defaults = {kGemma, kGemma2},
           .decoder = WithCappedHead<Gemma2>},
          {.model_type = "gemma3_text",
           .classes = {"Gemma3ForCausalLM"},
           .defaults = {kGemma, kGemma2, kGemma3},
           .decoder = WithCappedHead<Gemma3>,
           .encoder = {Gemma3},
           .embedder_class = "Gemma3TextModel"},
          {.model_type = "gemma3",
           .classes = {"Gemma3ForConditionalGeneration", "Gemma3ForCausalLM"},
           .defaults = {R"({"tie_word_embeddings": true})"},
           .unneeded = {"vision_tower", "multi_modal_projector"},
           .text_model = "gemma3_text"}};
}

}  // namespace hvm::hf::gemma
