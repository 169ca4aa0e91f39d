#include "compiler/frontend/checkpoint/gguf/settings.h"

#include <algorithm>
#include <array>
#include <boost/json/value.hpp>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/graph.h"

namespace hvm::hf::gguf {
namespace {

constexpr Dialect Gemma(std::string_view architecture, std::string_view model_type,
                        int64_t window_period, int64_t layers_of_largest) {
  return {.architecture = architecture,
          .model_type = model_type,
          .half = DType::kBF16,
          .adds_one = true,
          .renaming = {window_period > 0 ? "ffn_norm" : "", "pre_feedforward_layernorm"},
          .window_period = window_period,
          .layers_of_largest = layers_of_largest};
}

constexpr auto kDialects = std::to_array<Dialect>({
    {.architecture = "llama", .model_type = "llama", .pairs_features = true},
    {"qwen2", "qwen2"},
    {"qwen2moe", "qwen2_moe"},
    {"qwen3", "qwen3"},
    {"qwen3moe", "qwen3_moe"},
    Gemma("gemma", "gemma", 0, 0),
    Gemma("gemma2", "gemma2", 2, 46),
    Gemma("gemma3", "gemma3_text", 6, 62),
    {.architecture = "gpt-oss",
     .model_type = "gpt_oss",
     .half = DType::kBF16,
     .renaming = {"ffn_gate_inp", "mlp.router"},
     .window_period = 2},
});

// Writes config.json, and keeps track of the architecture's keys that it has read.
class ConfigWriter {
 public:
  ConfigWriter(const File& file, const Dialect& dialect) : file_(file), dialect_(dialect) {}

  Json Write() && {
    config_["model_type"] = dialect_.model_type;
    AddSizes();
    AddRope();
    if (dialect_.window_period > 0) AddWindows();
    if (dialect_.layers_of_largest > 0) AddScoreScales();
    if (Setting("expert_count").RealOr(0) != 0) AddExperts();
    RefuseOthers();
    return Json::Of(std::move(config_), "the settings of " + file_.path);
  }

 private:
  Json Setting(const std::string& key) {
    return file_.metadata[*read_.insert(prefix_ + key).first];
  }

  const StoredTensor* Tensor(const std::string& name) const {
    const auto found = file_.tensors.find(name);
    return found == file_.tensors.end() ? nullptr : &found->second;
  }

  // The outputs of a matrix, or of each of a stack.
  int64_t Rows(const std::string& name) const {
    const StoredTensor* tensor = Tensor(name);
    if (tensor == nullptr || tensor->shape.size() < 2)
      throw ir::GraphError(absl::StrCat(file_.path, " has no matrix '", name, "'"));
    return tensor->shape.end()[-2].offset();
  }

  static double Finite(const Json& number) {
    if (!std::isfinite(number.Positive())) number.Fail("not finite");
    return number.Real();
  }
  double FiniteOr(const std::string& key, double otherwise) {
    return Setting(key).RealOr(0) != 0 ? Finite(Setting(key)) : otherwise;
  }

  void AddSizes() {
    layers_ = Setting("block_count").Size();
    hidden_ = Setting("embedding_length").Size();
    heads_ = Setting("attention.head_count").Size();
    const Json key_length = Setting("attention.key_length");
    head_size_ = key_length ? key_length.Size() : hidden_ / heads_;
    for (const char* key : {"attention.value_length", "rope.dimension_count"}) {
      if (Setting(key) && Setting(key).Size() != head_size_)
        Setting(key).Fail(absl::StrCat("but a head has ", head_size_, " features"));
    }
    if (layers_ > std::ssize(file_.tensors))
      Setting("block_count").Fail("but there are fewer tensors");
    config_["num_hidden_layers"] = layers_;
    config_["hidden_size"] = hidden_;
    config_["num_attention_heads"] = heads_;
    config_["head_dim"] = head_size_;
    config_["num_key_value_heads"] =
        Setting("attention.head_count_kv").Or(Setting("attention.head_count")).Size();
    config_["max_position_embeddings"] = Setting("context_length").Size();
    config_["rms_norm_eps"] = Finite(Setting("attention.layer_norm_rms_epsilon"));
    if (const Json size = Setting("feed_forward_length"))
      config_["intermediate_size"] = size.Size();
    config_["vocab_size"] = Rows("token_embd.weight");
    config_["tie_word_embeddings"] = Tensor("output.weight") == nullptr;
    config_["attention_bias"] = Tensor("blk.0.attn_output.bias") != nullptr;
    config_["mlp_bias"] = Tensor("blk.0.ffn_down.bias") != nullptr;
  }

  void AddRope() {
    config_["rope_theta"] = FiniteOr("rope.freq_base", 1e4);
    config_["rope_local_base_freq"] = FiniteOr("rope.freq_base_swa", 1e4);
    const Json type = Setting("rope.scaling.type");
    const std::string kind = type ? type.Text() : "linear";
    if (kind != "none" && kind != "linear" && kind != "yarn") type.Refuse();
    const double stated = FiniteOr("rope.scaling.factor", FiniteOr("rope.scale_linear", 1));
    const double factor = kind == "none" ? 1 : stated;
    boost::json::object scaling = {{"rope_type", "linear"}, {"factor", factor}};
    if (kind == "yarn") {
      scaling["rope_type"] = kind;
      scaling["original_max_position_embeddings"] =
          Setting("rope.scaling.original_context_length").Or(Setting("context_length")).Size();
      scaling["beta_fast"] = FiniteOr("rope.scaling.yarn_beta_fast", 32);
      scaling["beta_slow"] = FiniteOr("rope.scaling.yarn_beta_slow", 1);
      // Files had no such key when gpt-oss, which does not round the ramp's ends, was published.
      const Json truncates = Setting("rope.scaling.yarn_truncate");
      scaling["truncate"] = truncates ? truncates.Flag() : dialect_.model_type != "gpt_oss";
      if (const Json amplitude = Setting("rope.scaling.yarn_attn_factor"))
        scaling["attention_factor"] = Finite(amplitude);
    }
    if (const StoredTensor* stretches = Tensor(kRopeFactors)) {
      if (kind == "yarn") type.Fail(absl::StrCat("but there is a tensor ", kRopeFactors, " too"));
      // Each pair of features has a factor of its own, which is what LongRoPE can say.
      boost::json::array factors;
      for (const ir::Expr& stretch : stretches->AsConstant({head_size_ / 2})->Elements())
        factors.emplace_back(factor * stretch->real);
      scaling = {{"rope_type", "longrope"},
                 {"short_factor", factors},
                 {"long_factor", factors},
                 {"attention_factor", 1}};
    }
    config_["rope_scaling"] = std::move(scaling);
  }

  void AddWindows() {
    // The first files of Gemma 2 leave it out.
    const Json stated = Setting("attention.sliding_window");
    const int64_t usual = dialect_.model_type == "gemma2" ? 4096 : 0;
    const int64_t window = stated ? stated.Integer() : usual;
    config_["sliding_window"] = window;
    const Json pattern = Setting("attention.sliding_window_pattern");
    boost::json::array& types = config_["layer_types"].emplace_array();
    const auto add = [&](bool slides) {
      types.emplace_back(slides && window != 0 ? "sliding_attention" : "full_attention");
    };
    if (pattern.is_array()) {
      for (const Json& slides : pattern.Items()) add(slides.Flag());
      return;
    }
    const int64_t period = pattern ? pattern.Size() : dialect_.window_period;
    for (int64_t layer = 1; layer <= layers_; ++layer) add(layer % period != 0);
  }

  void AddScoreScales() {
    config_["query_pre_attn_scalar"] =
        layers_ == dialect_.layers_of_largest ? hidden_ / heads_ : head_size_;
    for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) {
      if (Setting(key).RealOr(0) != 0) config_[key] = Finite(Setting(key));
    }
  }

  void AddExperts() {
    if (dialect_.model_type == "llama") {
      config_["model_type"] = "mixtral";
      config_["sliding_window"] = nullptr;
    }
    config_["num_experts"] = Setting("expert_count").Size();
    config_["num_local_experts"] = Setting("expert_count").Size();
    config_["num_experts_per_tok"] = Setting("expert_used_count").Size();
    config_["norm_topk_prob"] = dialect_.model_type != "qwen2_moe";
    // Older files do not state these two.
    const auto inputs = [&](const std::string& name) {
      Rows(name);
      return Tensor(name)->shape.back().offset();
    };
    config_["moe_intermediate_size"] = inputs("blk.0.ffn_down_exps.weight");
    if (const char* shared = "blk.0.ffn_down_shexp.weight"; Tensor(shared) != nullptr)
      config_["shared_expert_intermediate_size"] = inputs(shared);
  }

  void RefuseOthers() {
    // The tensors' shapes say these, or they are of no account.
    for (const char* key :
         {"vocab_size", "expert_feed_forward_length", "expert_shared_feed_forward_length",
          "expert_used_count", "expert_group_count", "expert_group_used_count",
          "attention.layer_norm_epsilon", "rope.scaling.finetuned",
          "rope.scaling.original_context_length"}) {
      Setting(key);
    }
    if (const Json causal = Setting("attention.causal"); causal && !causal.Flag()) causal.Refuse();
    if (const Json pooling = Setting("pooling_type"); pooling.RealOr(0) > 0)
      pooling.Fail("which makes this decoder an embedder or a reranker, and is not supported");
    for (const std::string& key : file_.metadata.Keys()) {
      if (key.starts_with(prefix_) && !read_.contains(key)) file_.metadata[key].Refuse();
    }
  }

  const File& file_;
  const Dialect& dialect_;
  std::string prefix_ = std::string(dialect_.architecture) + ".";
  std::set<std::string> read_;
  boost::json::object config_;
  int64_t layers_ = 0;
  int64_t hidden_ = 0;
  int64_t heads_ = 0;
  int64_t head_size_ = 0;
};

}  // namespace

const Dialect& FindDialect(const File& file) {
  if (const Json kind = file.metadata["general.type"]; kind && kind.Text() != "model")
    kind.Fail("but only a whole model is compiled");
  const Json architecture = file.metadata["general.architecture"];
  const auto* found = std::ranges::find(kDialects, architecture.Text(), &Dialect::architecture);
  if (found != kDialects.end()) return *found;
  std::vector<std::string> known;
  for (const Dialect& dialect : kDialects) known.emplace_back(dialect.architecture);
  architecture.Fail(absl::StrCat("but only these are read from GGUF: ", absl::StrJoin(known, ", "),
                                 "; try the checkpoint that it was made from"));
}

Json ConfigOf(const File& file, const Dialect& dialect) {
  return ConfigWriter(file, dialect).Write();
}

}  // namespace hvm::hf::gguf
