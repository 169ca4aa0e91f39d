// Gemma 4. Its global layers have wider heads, and their values may be their keys. The small models
// give each layer an embedding of its own, and their last layers attend to earlier ones' keys. The
// large one has experts beside each MLP.
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/frontend/models/prelude.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/views.h"

namespace hvm::hf::gemma4 {
namespace {

int64_t FirstSharingLayer(const Json& config) {
  const Json sharing = config["num_kv_shared_layers"];
  const int64_t layers = config["num_hidden_layers"].Size();
  if (sharing.Integer() < 0 || sharing.Integer() >= layers)
    sharing.Fail("not fewer than the layers");
  return layers - sharing.Integer();
}

// The last layer is global whatever layer_types says.
int64_t WindowOf(const Module& layer) {
  const int64_t window = Window(layer, (layer.layer() + 1) % 6 != 0);
  return layer.layer() + 1 == layer.config()["num_hidden_layers"].Size() ? 0 : window;
}

// With the sizes of that layer's heads, which older files give only for the global ones.
Module WithOwnHeads(const Module& layer) {
  Json config = layer.config();
  if (const Json overrides = config["per_layer_config"]) {
    for (const std::string& key : overrides.Keys()) {
      int64_t index = 0;
      if (!absl::SimpleAtoi(key, &index)) overrides.Fail("whose keys must be layers' numbers");
      overrides[key].RefuseOthers({"head_dim", "num_key_value_heads"});
      if (index == layer.layer()) config = overrides[key].WithDefaults(layer.config());
    }
  } else if (WindowOf(layer) == 0) {
    config = config.With("head_dim", config["global_head_dim"]);
    if (const Json heads = config["num_global_key_value_heads"];
        heads && config["attention_k_eq_v"].Flag()) {
      config = config.With("num_key_value_heads", heads);
    }
  }
  return layer.With(config);
}

Value* Unweighted(const Module& self, Value* x) {
  return ops::Normalize(x, self.config()["rms_norm_eps"].Real(), false);
}

// It remembers what the layers of each kind share.
class Attention {
 public:
  explicit Attention(Step& step) : step_(step) {}

  Value* operator()(const Module& layer, Value* x) {
    const Module self = WithOwnHeads(layer)["self_attn"];
    const Json& config = self.config();
    const Heads heads = Heads::FromConfig(config);
    const int64_t window = WindowOf(layer);
    const bool shares = layer.layer() >= FirstSharingLayer(config);
    const bool keys_are_values = config["attention_k_eq_v"].Flag() && window == 0;
    const bool bias = config["attention_bias"].Flag();
    std::vector<Projection> projections = {{self["q_proj"], heads.queries * heads.size}};
    if (!shares) projections.push_back({self["k_proj"], heads.keys * heads.size});
    if (!shares && !keys_are_values)
      projections.push_back({self["v_proj"], heads.keys * heads.size});
    Value* all = MergedLinear(projections, x, bias);

    self.Enter(*x->graph);
    all = Unweighted(self, ops::Reshape(all, {x->dim(0), all->dim(1) / heads.size, heads.size}));
    const auto rotated = [&](int64_t first, int64_t count, const char* norm) {
      Value* gain = self[norm].Parameter(*x->graph, "weight", {heads.size});
      return Rotate(ops::Mul(ops::Slice(all, 1, first, count), gain), Angles(config, window));
    };
    auto& [k, v] = latest_[window];
    if (!shares) {
      k = rotated(heads.queries, heads.keys, "k_norm");
      v = ops::Slice(all, 1, all->dim(1) - heads.keys, heads.keys);
    }
    if (k == nullptr)
      config["num_kv_shared_layers"].Fail("so some have no earlier layer of their kind");
    Value* y = step_.Attend(rotated(0, heads.queries, "q_norm"), k, v, {.window = window});
    return Linear(self["o_proj"], ops::Flatten(y, 1), x->dim(1).offset(), bias);
  }

 private:
  Value* Angles(const Json& config, int64_t window) {
    const Json by_type = config["rope_parameters"];
    by_type.RefuseOthers({"full_attention", "sliding_attention"});
    if (config["rope_scaling"].is_set()) config["rope_scaling"].Refuse();
    Value*& angles = angles_[{window, Heads::FromConfig(config).size}];
    if (angles == nullptr) {
      angles = RopeAnglesOf(config, by_type[window > 0 ? "sliding_attention" : "full_attention"],
                            step_.positions());
    }
    return angles;
  }

  Step& step_;
  std::map<int64_t, std::pair<Value*, Value*>> latest_;   // Keys and values, by window.
  std::map<std::pair<int64_t, int64_t>, Value*> angles_;  // By window and head size.
};

Value* SparseBranch(const Module& layer, Value* x, Activation activation) {
  const Json& config = layer.config();
  const Module router = layer["router"];
  const int64_t count = config["num_experts"].Size();
  router.Enter(*x->graph);
  Value* y = ops::Mul(Unweighted(router, x), router.Parameter(*x->graph, "scale", {x->dim(1)}));
  y = ops::Cast(Linear(router["proj"], y, count, false), DType::kF32);
  y = Scale(y, 1 / std::sqrt(x->dim(1).offset()));
  ops::Routing routing = ops::Route(y, nullptr, {.chosen = config["top_k_experts"].Size()});
  Value* scales = router.WideParameter(*x->graph, "per_expert_scale", {count});
  routing.weights = ops::Mul(routing.weights, ops::Gather(scales, routing.experts, 0));
  const auto gate = [=](Value* gates, Value* up) { return ops::Mul(activation(gates), up); };
  return RoutedExperts(
      layer, RmsNorm(layer["pre_feedforward_layernorm_2"], x), routing,
      {.count = count, .size = config["moe_intermediate_size"].Size(), .activation = gate});
}

Value* FeedForward(const Module& layer, Value* x, Activation activation) {
  Json config = layer.config();
  if (config["use_double_wide_mlp"].Flag() && layer.layer() >= FirstSharingLayer(config)) {
    const std::string twice = absl::StrCat(2 * config["intermediate_size"].Size());
    config = config.With("intermediate_size", Json::Parse(twice, "config.json"));
  }
  Value* y = GatedMlp(layer.With(config)["mlp"], RmsNorm(layer["pre_feedforward_layernorm"], x),
                      {.activation = activation});
  if (!config["enable_moe_block"].Flag()) return y;
  y = RmsNorm(layer["post_feedforward_layernorm_1"], y);
  return Add(y, RmsNorm(layer["post_feedforward_layernorm_2"], SparseBranch(layer, x, activation)));
}

// [T, layers, width], from the tokens and their embedding. Null if the model has none.
Value* PerLayerInputs(const Module& model, Step& step, Value* x) {
  const Json& config = model.config();
  if (config["hidden_size_per_layer_input"].Integer() == 0) return nullptr;
  const int64_t width = config["hidden_size_per_layer_input"].Size();
  const int64_t all = config["num_hidden_layers"].Size() * width;
  const ir::Shape shape = {x->dim(0), all / width, width};
  Value* projected = Linear(model["per_layer_model_projection"], x, all, false);
  projected = ops::Reshape(Scale(projected, 1 / std::sqrt(x->dim(1).offset())), shape);
  projected = RmsNorm(model["per_layer_projection_norm"], projected);
  const Module embedding = model["embed_tokens_per_layer"];
  embedding.Enter(*x->graph);
  Value* table =
      embedding.Parameter(*x->graph, "weight", {config["vocab_size_per_layer_input"].Size(), all});
  Value* own =
      Scale(ops::Gather(table, step.tokens(), 0), std::sqrt(width), model.parameters().stored());
  return Scale(Add(projected, ops::Reshape(own, shape)), std::sqrt(0.5));
}

Value* PerLayerBranch(const Module& layer, Value* x, Value* inputs, Activation activation) {
  Value* y = activation(Linear(layer["per_layer_input_gate"], x, inputs->dim(2).offset(), false));
  y = ops::Mul(y, ops::Squeeze(ops::Slice(inputs, 1, layer.layer(), 1), {1}));
  return Linear(layer["per_layer_projection"], y, x->dim(1).offset(), false);
}

Value* Gemma4(const Module& model, Step& step) {
  const Json& config = model.config();
  if (const Json both = config["use_bidirectional_attention"]; both && both.Text() != "vision")
    both.Refuse();
  const Activation activation = FindActivation(config["hidden_activation"]);
  Attention attention(step);
  Value* x = Scale(EmbedTokens(model["embed_tokens"], step.tokens()),
                   std::sqrt(config["hidden_size"].Size()), model.parameters().stored());
  Value* inputs = PerLayerInputs(model, step, x);
  for (const Module& layer : model.Layers("layers")) {
    const auto add = [&](const char* norm, Value* y) { x = Add(x, RmsNorm(layer[norm], y)); };
    add("post_attention_layernorm", attention(layer, RmsNorm(layer["input_layernorm"], x)));
    add("post_feedforward_layernorm", FeedForward(layer, x, activation));
    if (inputs != nullptr)
      add("post_per_layer_input_norm", PerLayerBranch(layer, x, inputs, activation));
    x = ops::Mul(x, layer.Parameter(*x->graph, "layer_scalar", {1}));
  }
  return SoftCap(LmHead(model, RmsNorm(model["norm"], step.OutputRows(x))),
                 config["final_logit_softcapping"]);
}

// Published checkpoints hold them even for the layers that use another's keys.
std::vector<std::string> SpareKeys(const Json& config) {
  std::vector<std::string> names;
  for (const int64_t layer :
       SpareLayers(FirstSharingLayer(config), config["num_kv_shared_layers"])) {
    for (const char* leaf : {"k_proj", "v_proj", "k_norm"}) {
      names.push_back(absl::StrCat("layers.", layer, ".self_attn.", leaf));
    }
  }
  return names;
}

constexpr const char* kDefaults = R"({
  "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
  "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
  "eos_token_id": 1, "tie_word_embeddings": true, "sliding_window": 512, "num_kv_shared_layers": 0,
  "vocab_size_per_layer_input": 262144, "hidden_size_per_layer_input": 256,
  "rope_parameters": {
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25,
                       "rope_theta": 1e6}}})";

}  // namespace

std::vector<Family> Families() {
  return {{.model_type = "gemma4_text",
           .classes = {"Gemma4ForCausalLM"},
           .defaults = {kDefaults},
           .spare = SpareKeys,
           .follows_per_layer_config = true,
           .decoder = Gemma4},
          {.model_type = "gemma4",
           .classes = {"Gemma4ForConditionalGeneration"},
           .defaults = {R"({"tie_word_embeddings": true})"},
           .unneeded = {"vision_tower", "embed_vision", "audio_tower", "embed_audio"},
           .text_model = "gemma4_text"}};
}

}  // namespace hvm::hf::gemma4
