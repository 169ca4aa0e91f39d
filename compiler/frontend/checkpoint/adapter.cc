#include "compiler/frontend/checkpoint/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "compiler/frontend/checkpoint/low_rank.h"
#include "compiler/frontend/checkpoint/regex.h"

namespace hvm::hf {
namespace {

// How the names of a module's two factors end. Its update is B * A.
struct FactorNames {
  const char *a, *b;
};
constexpr auto kFactorNames = std::to_array<FactorNames>(
    {{".lora_A.weight", ".lora_B.weight"}, {".lora_embedding_A", ".lora_embedding_B"}});

void RefuseVariants(const Json& config) {
  if (config["peft_type"].Text() != "LORA")
    config["peft_type"].Fail("but only LORA is supported; merge the adapter with peft first");
  // Other ways to initialise, such as PiSSA, change the base model's weights too.
  if (const Json start = config["init_lora_weights"];
      start.is_string() && start.Text() != "gaussian" && start.Text() != "eva" &&
      start.Text() != "orthogonal") {
    start.Refuse();
  }
  config.RefuseOthers({// These are followed.
                       "peft_type", "task_type", "auto_mapping", "base_model_name_or_path",
                       "revision", "r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora",
                       "init_lora_weights",
                       // The names and the shapes of the tensors say these.
                       "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern",
                       "modules_to_save", "bias", "fan_in_fan_out",
                       // These are for training, or for a variant that has a switch of its own.
                       "lora_dropout", "inference_mode", "peft_version", "runtime_config",
                       "eva_config", "loftq_config", "megatron_core", "qalora_group_size"});
}

// The value of the first of `patterns`' keys that matches the last dotted parts of `module`.
Json ValueFor(const std::string& module, const Json& patterns, const Json& otherwise) {
  for (const std::string& key : patterns.Keys()) {
    const std::optional<bool> matches = Regex("^(.*\\.)?(" + key + ")$").Search(module);
    if (!matches) patterns.Fail("and '" + key + "' cannot be matched as a regular expression");
    if (*matches) return patterns[key];
  }
  return otherwise;
}

Weights::Update AddProduct(const StoredTensor& b, const StoredTensor& a, double scale) {
  return [=](const ir::ConstantPtr& stored, Layout layout) {
    const ir::Shape& shape = stored->type().shape;
    if (shape.size() != 2) throw ir::GraphError(a.origin + " adapts what is no matrix");
    const bool transposed = layout == Layout::kInputsFirst;
    const ir::Dim rank = a.shape[0];
    return AddLowRank(stored, b.AsConstant({shape[transposed ? 1 : 0], rank}),
                      a.AsConstant({rank, shape[transposed ? 0 : 1]}), scale, transposed);
  };
}

}  // namespace

Adapter::Adapter(Source& source) : config_(source.Read(kConfigFile)) {
  RefuseVariants(config_);
  const std::string file = "adapter_model.safetensors";
  if (!source.Fetch(file))
    source.FailToFind(file + "; other formats, such as adapter_model.bin, are not read");
  for (auto& [name, tensor] : ReadSafetensors(source, file)) {
    tensors_.emplace(std::string(absl::StripPrefix(name, "base_model.model.")), std::move(tensor));
  }
  if (tensors_.empty()) throw ir::GraphError(source.Path(file) + " holds no tensors");
}

std::string Adapter::BaseName() const {
  const Json name = config_["base_model_name_or_path"];
  if (std::error_code error; name && std::filesystem::is_directory(name.Text(), error))
    return name.Text();
  const Json revision = config_["revision"];
  const std::string versioned = name ? name.Text() + (revision ? "@" + revision.Text() : "") : "";
  if (IsHubName(versioned)) return versioned;
  name.Fail("which is no folder or hub name; set it, or put the base model's files beside it");
}

int64_t Adapter::SavedRows(const std::string& module) const {
  for (const auto& [name, tensor] : tensors_) {
    const std::string whole = "." + absl::StrReplaceAll(name, {{".base_layer.", "."}});
    if (whole.ends_with("." + module + ".weight") && tensor.shape.size() == 2)
      return tensor.shape[0].offset();
  }
  return 0;
}

void Adapter::Amend(Architecture& architecture) const {
  const Family& family = architecture.family;
  Json& settings = architecture.settings;
  if (const int64_t rows = SavedRows(family.embedding); rows > 0)
    settings = settings.With("vocab_size", Json::Parse(absl::StrCat(rows), kConfigFile));

  // peft records the class that it wrapped when it is told of no task.
  const Json wrapped = config_["auto_mapping"]["base_model_class"];
  if (wrapped && std::ranges::count(family.classes, wrapped.Text()) == 0) {
    wrapped.Fail(absl::StrCat("but a ", family.model_type, " is compiled as ",
                              absl::StrJoin(family.classes, " or ")));
  }
  const Json task = config_["task_type"];
  const Json purpose = task.Or(wrapped);
  if (!purpose) return;
  if (family.decoder != nullptr) {
    if (task && task.Text() != "CAUSAL_LM")
      task.Fail("but a decoder is compiled only to generate text");
  } else if (purpose.Text() == "SEQ_CLS" || purpose.Text().ends_with("SequenceClassification")) {
    const int64_t labels = std::max(SavedRows("classifier"), SavedRows("classifier.out_proj"));
    if (labels > 0) architecture.labels = labels;
    if (architecture.labels == 0)
      purpose.Fail("but neither it nor its base model has a classifier");
  } else if (task && task.Text() != "FEATURE_EXTRACTION") {
    task.Refuse();
  } else if (architecture.labels > 0) {
    purpose.Fail("but its base model is a classifier");
  }
}

double Adapter::Scale(const std::string& module, int64_t rank) const {
  const Json stated = ValueFor(module, config_["rank_pattern"], config_["r"]);
  if (stated.Size() != rank) stated.Fail(absl::StrCat("but ", module, " has rank ", rank));
  const double alpha = ValueFor(module, config_["alpha_pattern"], config_["lora_alpha"]).Real();
  return alpha / (config_["use_rslora"].Flag() ? std::sqrt(rank) : static_cast<double>(rank));
}

void Adapter::MergeInto(Weights& weights) const {
  // As in peft, a module's own weight stays tied, but a copy in modules_to_save does not.
  for (const auto& [name, tensor] : tensors_) {
    const std::string own = absl::StrReplaceAll(name, {{".base_layer.", "."}});
    if (own != name) weights.Overwrite(own, tensor);
  }
  std::map<std::string, StoredTensor> rest = tensors_;
  std::erase_if(rest,
                [](const auto& entry) { return absl::StrContains(entry.first, ".base_layer."); });
  std::map<std::string, Weights::Update> updates;
  for (const auto& [name, a] : tensors_) {
    for (const FactorNames& ends : kFactorNames) {
      if (!name.ends_with(ends.a)) continue;
      const std::string module(absl::StripSuffix(name, ends.a));
      const auto b = rest.extract(module + ends.b);
      if (!b)
        throw ir::GraphError(absl::StrCat(a.origin, " has no ", module, ends.b, " beside it"));
      if (a.shape.size() != 2) throw ir::GraphError(a.origin + " is no matrix");
      updates[module + ".weight"] = AddProduct(b.mapped(), a, Scale(module, a.shape[0].offset()));
      rest.erase(name);
    }
  }
  for (const auto& [name, tensor] : rest) weights.Replace(name, tensor);
  for (const auto& [name, update] : updates) weights.Apply(name, update);
}

}  // namespace hvm::hf
