#include "compiler/frontend/family.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/frontend/layers/rope.h"

namespace hvm::hf {
namespace {

std::vector<Family> AllFamilies() {
  std::vector<Family> families;
#define HVM_MODEL(name) std::ranges::move(name::Families(), std::back_inserter(families));
#include "compiler/frontend/models.inc"
#undef HVM_MODEL
  return families;
}

Family FindFamily(const Json& model_type, const std::string& otherwise = "") {
  const std::string wanted = model_type || otherwise.empty() ? model_type.Text() : otherwise;
  std::set<std::string> decoders;
  std::set<std::string> encoders;
  for (Family& family : AllFamilies()) {
    if (family.model_type == wanted) {
      // Older versions of transformers saved these buffers.
      family.unneeded.insert(family.unneeded.end(), {"rotary_emb.inv_freq", "position_ids"});
      return family;
    }
    (family.encoder.encode && family.decoder == nullptr ? encoders : decoders)
        .insert(family.model_type);
  }
  model_type.Fail(absl::StrCat("which is not supported. The decoders are ",
                               absl::StrJoin(decoders, ", "), "; the encoders are ",
                               absl::StrJoin(encoders, ", ")));
}

Json SettingsOf(const Family& family, Json config) {
  for (const char* defaults : std::views::reverse(family.defaults))
    config = config.WithDefaults(Json::Parse(defaults, "defaults"));
  const Json exceptions = config["per_layer_config"];
  if (exceptions.is_set() && !family.follows_per_layer_config) exceptions.Refuse();
  return config.WithAliases(family.aliases);
}

Architecture WithSpareModules(Architecture architecture) {
  if (Family& family = architecture.family; family.spare != nullptr) {
    std::ranges::move(family.spare(architecture.settings), std::back_inserter(family.unneeded));
  }
  return architecture;
}

// Many embedders take their decoder's causal mask away, some by code of which no setting tells.
void RefuseUnfollowedMasks(const Family& family, const Json& config) {
  if (const Json code = config["auto_map"]["AutoModel"]) {
    code.Fail(
        "which is its own code, and is never run; if that leaves attention causal, remove it");
  }
  if (config["is_causal"]) config["is_causal"].Refuse();
  const Json both_ways = config["use_bidirectional_attention"];
  if (both_ways.is_set() && family.model_type != "gemma3_text") both_ways.Refuse();
}

int64_t LabelCount(const Json& config) {
  const bool classifies = std::ranges::any_of(
      config["architectures"].Items(),
      [](const Json& name) { return name.Text().ends_with("ForSequenceClassification"); });
  if (!classifies) return 0;
  if (const int64_t named = std::ssize(config["id2label"].Keys()); named > 0) return named;
  return config["num_labels"] ? config["num_labels"].Size() : 2;
}

}  // namespace

int64_t Architecture::Context() const {
  return family.context != nullptr ? family.context(settings) : RopeContext(settings);
}

Architecture Identify(const Json& config, bool embeds) {
  Family family = FindFamily(config["model_type"]);
  if (embeds && !family.embedder_class.empty()) {
    RefuseUnfollowedMasks(family, config);
    family.decoder = nullptr;
    family.classes.push_back(family.embedder_class);
    family.unneeded.emplace_back("lm_head");
  }
  for (const Json& name : config["architectures"].Items()) {
    if (std::ranges::count(family.classes, name.Text()) > 0) continue;
    name.Fail(absl::StrCat("which is not supported. A ", family.model_type, " is compiled as ",
                           absl::StrJoin(family.classes, " or ")));
  }
  const Json settings = SettingsOf(family, config);
  if (family.text_model.empty()) return WithSpareModules({family, settings, LabelCount(config)});

  const Json text = config["text_config"];
  if (!text) text.Fail("not an object");
  Family inner = FindFamily(text["model_type"], family.text_model);
  if (inner.decoder == nullptr) text["model_type"].Fail("which is not a decoder");
  inner.classes = family.classes;
  inner.unneeded.insert(inner.unneeded.end(), family.unneeded.begin(), family.unneeded.end());
  // The head is the whole model's, and not the text model's.
  const char* tied = "tie_word_embeddings";
  return WithSpareModules({.family = inner,
                           .settings = SettingsOf(inner, text).With(tied, settings[tied]),
                           .drops_tower = true});
}

}  // namespace hvm::hf
