#include "compiler/frontend/models/decoder_families.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"

namespace hvm::hf {
namespace {

double InverseRoot(double x) { return 1 / std::sqrt(x); }

void CheckHeads(const DecoderSpec& spec) {
  constexpr int64_t kMaxHeads = 1024;
  if (spec.heads > kMaxHeads) {
    throw ir::GraphError("there are " + std::to_string(spec.heads) +
                         " attention heads, but the limit is " + std::to_string(kMaxHeads));
  }
  if (spec.heads % spec.kv_heads != 0) {
    spec.config["num_key_value_heads"].Fail("which does not divide the number of heads");
  }
  if (spec.head_size == 0 || spec.head_size % 8 != 0 || spec.head_size > ops::kMaxHeadSize) {
    throw ir::GraphError("the head size is " + std::to_string(spec.head_size) +
                         "; only multiples of 8 up to 256 are supported");
  }
}

// `slides` is the family's rule, which "layer_types" overrides.
void SetWindows(DecoderSpec& spec, const std::function<bool(int64_t layer)>& slides) {
  const Json types = spec.config["layer_types"];
  if (types && types.Items().size() != spec.layers.size()) types.Fail("not one for each layer");
  for (int64_t i = 0; i < std::ssize(spec.layers); ++i) {
    const std::string type = types ? types.Items()[i].Text() : "";
    if (types && type != "sliding_attention" && type != "full_attention") types.Items()[i].Refuse();
    if (types ? type == "sliding_attention" : slides(i)) {
      spec.layers[i].window = spec.config["sliding_window"].Size();
    }
  }
}

DecoderSpec Llama(const Json& config) {
  DecoderSpec spec{
      .config = config,
      .vocabulary = config["vocab_size"].Size(),
      .context = config["max_position_embeddings"].Size(),
      .hidden = config["hidden_size"].Size(),
      .intermediate = config["intermediate_size"].Size(),
      .heads = config["num_attention_heads"].Size(),
      .kv_heads = config["num_key_value_heads"].Or(config["num_attention_heads"]).Size(),
      .activation = FindActivation(config["hidden_activation"].Or(config["hidden_act"])),
      .epsilon = config["rms_norm_eps"].Real(),
      .tied = config["tie_word_embeddings"].Flag(),
      .qkv_bias = config["attention_bias"].Flag(),
      .output_bias = config["attention_bias"].Flag(),
      .mlp_bias = config["mlp_bias"].Flag()};
  spec.head_size = config["head_dim"] ? config["head_dim"].Size() : spec.hidden / spec.heads;
  CheckHeads(spec);
  spec.layers.resize(LayerCount(config["num_hidden_layers"]),
                     {.scale = InverseRoot(static_cast<double>(spec.head_size))});
  const Json scaling =
      config[config["rope_scaling"].Keys().empty() ? "rope_parameters" : "rope_scaling"];
  const Json theta =
      config.WithDefaults(Json::Parse(R"({"rope_theta": 1e4})", "defaults"))["rope_theta"];
  spec.global_rotary =
      Rotary::FromConfig(config, scaling["full_attention"].Or(scaling), theta, spec.head_size);
  spec.local_rotary =
      Rotary::FromConfig(config, scaling["sliding_attention"].Or(scaling), theta, spec.head_size);
  return spec;
}

DecoderSpec Mistral(const Json& config) {
  DecoderSpec spec = Llama(config);
  SetWindows(spec, [&](int64_t) { return static_cast<bool>(config["sliding_window"]); });
  return spec;
}

DecoderSpec Qwen(const Json& config) {
  DecoderSpec spec = Llama(config);
  if (config["use_sliding_window"].Flag() && config["sliding_window"]) {
    SetWindows(spec, [&](int64_t layer) { return layer >= config["max_window_layers"].Integer(); });
  }
  return spec;
}

DecoderSpec Qwen2(const Json& config) {
  DecoderSpec spec = Qwen(config);
  spec.qkv_bias = true;
  spec.output_bias = false;
  return spec;
}

DecoderSpec Qwen3(const Json& config) {
  DecoderSpec spec = Qwen(config);
  spec.head_norms = true;
  return spec;
}

DecoderSpec Gemma(const Json& config) {
  if (config["use_bidirectional_attention"].Flag()) config["use_bidirectional_attention"].Refuse();
  DecoderSpec spec = Llama(config);
  spec.norm = Norm::kRmsFromOne;
  spec.scales_embedding = true;
  // The first Gemma's files say "gelu" and mean its tanh form.
  if (!config["hidden_activation"] && spec.activation == ops::Gelu) spec.activation = ops::GeluTanh;
  return spec;
}

DecoderSpec Gemma2(const Json& config) {
  DecoderSpec spec = Gemma(config);
  spec.post_norms = true;
  const Json scalar = config["query_pre_attn_scalar"];
  if (scalar.Real() <= 0) scalar.Fail("not positive");
  for (DecoderSpec::Layer& layer : spec.layers) layer.scale = InverseRoot(scalar.Real());
  spec.score_cap = config["attn_logit_softcapping"].RealOr(0);
  spec.logit_cap = config["final_logit_softcapping"].RealOr(0);
  SetWindows(spec, [&](int64_t layer) {
    return (layer + 1) % config["sliding_window_pattern"].Size() != 0;
  });
  return spec;
}

DecoderSpec Gemma3(const Json& config) {
  DecoderSpec spec = Gemma2(config);
  if (spec.score_cap != 0) config["attn_logit_softcapping"].Refuse();
  spec.head_norms = true;
  if (const Json global = config["rope_parameters"]["full_attention"];
      global && config["rope_scaling"]) {
    spec.global_rotary = Rotary::FromConfig(config, config["rope_scaling"].WithDefaults(global),
                                            config["rope_theta"], spec.head_size);
  }
  spec.local_rotary = Rotary::FromConfig(config, config["rope_parameters"]["sliding_attention"],
                                         config["rope_local_base_freq"], spec.head_size);
  return spec;
}

DecoderSpec Gpt2(const Json& config) {
  if (config["add_cross_attention"].Flag()) config["add_cross_attention"].Refuse();
  // The usual names are aliases of GPT-2's own, and win.
  const Json heads = config["num_attention_heads"].Or(config["n_head"]);
  const int64_t layers = LayerCount(config["num_hidden_layers"].Or(config["n_layer"]));
  DecoderSpec spec{.config = config,
                   .vocabulary = config["vocab_size"].Size(),
                   .context = config["max_position_embeddings"].Or(config["n_positions"]).Size(),
                   .hidden = config["hidden_size"].Or(config["n_embd"]).Size(),
                   .heads = heads.Size(),
                   .kv_heads = heads.Size(),
                   .activation = FindActivation(config["activation_function"]),
                   .norm = Norm::kLayer,
                   .epsilon = config["layer_norm_epsilon"].Real(),
                   .tied = config["tie_word_embeddings"].Flag(),
                   .gpt2 = true};
  spec.intermediate = config["n_inner"] ? config["n_inner"].Size() : 4 * spec.hidden;
  spec.head_size = spec.hidden / spec.heads;
  if (spec.hidden % spec.heads != 0) heads.Fail("which does not divide n_embd");
  CheckHeads(spec);
  const double scale =
      config["scale_attn_weights"].Flag() ? InverseRoot(static_cast<double>(spec.head_size)) : 1;
  const bool by_layer = config["scale_attn_by_inverse_layer_idx"].Flag();
  for (int64_t i = 1; i <= layers; ++i) {
    spec.layers.push_back({.scale = by_layer ? scale / static_cast<double>(i) : scale});
  }
  return spec;
}

struct Family {
  const char* model_type;
  DecoderSpec (*describe)(const Json& config);
  const char* defaults;
};

constexpr auto kFamilies = std::to_array<Family>({
    {"llama", Llama, R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
      "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048,
      "rms_norm_eps": 1e-6, "eos_token_id": 2})"},
    {"mistral", Mistral, R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
      "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_act": "silu",
      "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "sliding_window": 4096,
      "eos_token_id": 2})"},
    {"qwen2", Qwen2, R"({
      "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
      "num_attention_heads": 32, "num_key_value_heads": 32, "hidden_act": "silu",
      "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "sliding_window": 4096,
      "max_window_layers": 28})"},
    {"qwen3", Qwen3, R"({
      "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
      "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, "hidden_act": "silu",
      "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "sliding_window": 4096,
      "max_window_layers": 28})"},
    {"gemma", Gemma, R"({
      "vocab_size": 256000, "hidden_size": 3072, "intermediate_size": 24576, "num_hidden_layers": 28,
      "num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256,
      "hidden_act": "gelu_pytorch_tanh", "max_position_embeddings": 8192, "rms_norm_eps": 1e-6,
      "tie_word_embeddings": true, "eos_token_id": 1})"},
    {"gemma2", Gemma2, R"({
      "vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
      "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 8192, "rms_norm_eps": 1e-6,
      "tie_word_embeddings": true, "eos_token_id": 1, "query_pre_attn_scalar": 256,
      "sliding_window": 4096, "sliding_window_pattern": 2, "attn_logit_softcapping": 50,
      "final_logit_softcapping": 30})"},
    {"gemma3_text", Gemma3, R"({
      "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
      "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072,
      "rms_norm_eps": 1e-6, "tie_word_embeddings": true, "eos_token_id": 1,
      "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6,
      "rope_theta": 1e6, "rope_local_base_freq": 1e4})"},
    {"gpt2", Gpt2, R"({
      "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
      "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "scale_attn_weights": true,
      "tie_word_embeddings": true, "eos_token_id": 50256})"},
});

}  // namespace

std::vector<std::string> DecoderTypes() {
  std::vector<std::string> types = {"gemma3"};
  for (const Family& family : kFamilies) types.emplace_back(family.model_type);
  std::ranges::sort(types);
  return types;
}

std::optional<DecoderSpec> FindDecoder(const std::string& model_type, const Json& config) {
  if (model_type == "gemma3") return FindDecoder("gemma3_text", config["text_config"]);
  for (const Family& family : kFamilies) {
    if (model_type != family.model_type) continue;
    return family.describe(config.WithDefaults(Json::Parse(family.defaults, "defaults")));
  }
  return std::nullopt;
}

}  // namespace hvm::hf
