#include "compiler/frontend/family.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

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
  for (const Family& family : AllFamilies()) {
    if (family.model_type == wanted) return family;
    (family.encoder.encode != nullptr ? encoders : decoders).insert(family.model_type);
  }
  model_type.Fail(absl::StrCat("which is not supported. The decoders are ",
                               absl::StrJoin(decoders, ", "), "; the encoders are ",
                               absl::StrJoin(encoders, ", ")));
}

Json SettingsOf(const Family& family, Json config) {
  for (const char* defaults : std::views::reverse(family.defaults))
    config = config.WithDefaults(Json::Parse(defaults, "defaults"));
  return config.WithAliases(family.aliases);
}

}  // namespace

Architecture Identify(const Json& config) {
  const Family family = FindFamily(config["model_type"]);
  for (const Json& name : config["architectures"].Items()) {
    if (std::ranges::count(family.classes, name.Text()) > 0) continue;
    name.Fail(absl::StrCat("which is not supported. A ", family.model_type, " is compiled as ",
                           absl::StrJoin(family.classes, " or ")));
  }
  if (family.text_model.empty()) return {family, SettingsOf(family, config)};
  const Json text = config["text_config"];
  const Family inner = FindFamily(text["model_type"], family.text_model);
  if (inner.decoder == nullptr) text["model_type"].Fail("which is not a decoder");
  return {inner, SettingsOf(inner, text)};
}

}  // namespace hvm::hf
