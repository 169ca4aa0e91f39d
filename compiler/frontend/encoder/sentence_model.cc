#include "compiler/frontend/encoder/sentence_model.h"

#include <algorithm>
#include <array>

#include "compiler/ops/elementwise.h"

namespace hvm::hf {
namespace {

struct PoolingMode {
  const char* name;
  const char* flag;                // What older files have for it.
  std::optional<Pooling> pooling;  // None if it is not supported.
};

// The flags' results join in this order.
constexpr auto kPoolingModes = std::to_array<PoolingMode>({
    {"cls", "pooling_mode_cls_token", Pooling::kFirst},
    {"max", "pooling_mode_max_tokens", Pooling::kMax},
    {"mean", "pooling_mode_mean_tokens", Pooling::kMean},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::kMeanSqrtLength},
    {"weightedmean", "pooling_mode_weightedmean_tokens", std::nullopt},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::kLast},
});

void RefuseUnless(const Json& setting, const std::string& expected) {
  if (setting && setting.Text() != expected) setting.Refuse();
}

void ReadTransformer(Source& source, bool scores, SentenceModel& model) {
  for (const std::string family : {"bert", "roberta", "distilbert", "xlm-roberta"}) {
    const Json config = source.ReadIfPresent("sentence_" + family + "_config.json");
    if (config.Keys().empty()) continue;
    config.RefuseOthers({"max_seq_length", "transformer_task", "modality_config",
                         "module_output_name", "unpad_inputs"});
    RefuseUnless(config["transformer_task"],
                 scores ? "sequence-classification" : "feature-extraction");
    RefuseUnless(config["module_output_name"], scores ? "scores" : "token_embeddings");
    const Json modalities = config["modality_config"];
    modalities.RefuseOthers({"text"});
    RefuseUnless(modalities["text"]["method"], "forward");
    RefuseUnless(modalities["text"]["method_output_name"], scores ? "logits" : "last_hidden_state");
    if (config["max_seq_length"]) model.max_tokens = config["max_seq_length"].Size();
    return;
  }
}

void ReadPooling(const Json& config, SentenceModel& model) {
  if (const Json included = config["include_prompt"];
      included && !included.Flag() && !model.prompt.empty()) {
    included.Fail("which is not supported with a default prompt");
  }
  model.poolings.clear();
  const auto add = [&](const PoolingMode& mode, const Json& setting) {
    if (!mode.pooling) setting.Refuse();
    model.poolings.push_back(*mode.pooling);
  };
  const Json names = config["pooling_mode"];
  for (const Json& name : names.OneOrMany()) {
    const auto* mode = std::ranges::find(kPoolingModes, name.Text(), &PoolingMode::name);
    if (mode == kPoolingModes.end()) name.Refuse();
    add(*mode, name);
  }
  for (const PoolingMode& mode : kPoolingModes) {
    if (!names && config[mode.flag].Flag()) add(mode, config[mode.flag]);
  }
  if (model.poolings.empty()) model.poolings = {Pooling::kMean};
}

Activation DenseActivation(const Json& name) {
  const std::map<std::string, Activation> classes = {
      {"linear.Identity", [](ir::Value* x) { return x; }},
      {"activation.Tanh", ops::Tanh},
      {"activation.ReLU", ops::Relu},
      {"activation.GELU", ops::Gelu},
      {"activation.Sigmoid", ops::Sigmoid}};
  if (!name) return ops::Tanh;
  for (const auto& [path, activation] : classes) {
    if (name.Text() == "torch.nn.modules." + path) return activation;
  }
  name.Refuse();
}

SentenceModel::Dense ReadDense(Source& source, const Json& config, const std::string& file) {
  config.RefuseOthers({"in_features", "out_features", "bias", "activation_function",
                       "module_input_name", "module_output_name"});
  const std::map<std::string, StoredTensor> tensors = ReadSafetensors(source, file);
  const auto tensor = [&](const std::string& name) {
    if (!tensors.contains(name)) throw ir::GraphError(source.Path(file) + " has no " + name);
    return tensors.at(name);
  };
  const bool bias = !config["bias"] || config["bias"].Flag();
  return {config["out_features"].Size(), tensor("linear.weight"),
          bias ? std::optional(tensor("linear.bias")) : std::nullopt,
          DenseActivation(config["activation_function"])};
}

// The name of one of the library's own classes, without its package.
std::string KindOf(const Json& module) {
  const std::string type = module["type"].Text();
  if (!type.starts_with("sentence_transformers.")) module["type"].Refuse();
  return type.substr(type.rfind('.') + 1);
}

void ReadModules(Source& source, bool scores, SentenceModel& model) {
  const Json list = source.Read("modules.json");
  const std::vector<Json> modules = list.Items();
  const auto config_of = [&](const Json& module) {
    return source.FileName(module["path"]) + "/config.json";
  };
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string kind = KindOf(modules[i]);
    if (i == 0 && kind == "Transformer") {
      RefuseUnless(modules[i]["path"], "");
      ReadTransformer(source, scores, model);
    } else if (i == 1 && kind == "Pooling" && !scores) {
      ReadPooling(source.Read(config_of(modules[i])), model);
    } else if (i > 1 && (kind == "Normalize" || kind == "Dense")) {
      const Json config = source.ReadIfPresent(config_of(modules[i]));
      RefuseUnless(config["module_input_name"], "sentence_embedding");
      RefuseUnless(config["module_output_name"], "sentence_embedding");
      const std::string weights = source.FileName(modules[i]["path"]) + "/model.safetensors";
      model.stages.emplace_back();
      if (kind == "Dense") model.stages.back() = ReadDense(source, config, weights);
    } else {
      modules[i]["type"].Refuse();
    }
  }
  if (!scores && modules.size() < 2) list.Fail("which has no pooling");
}

}  // namespace

SentenceModel ReadSentenceModel(Source& source, bool scores) {
  SentenceModel model;
  if (!source.Has("modules.json")) return model;
  const Json config = source.ReadIfPresent("config_sentence_transformers.json");
  // CrossEncoder passes over the files of an embedder that it was trained from.
  if (scores && (!config["model_type"] || config["model_type"].Text() == "SentenceTransformer"))
    return model;
  RefuseUnless(config["model_type"], scores ? "CrossEncoder" : "SentenceTransformer");
  if (const Json name = config["default_prompt_name"]) {
    if (const Json prompt = config["prompts"][name.Text()]) {
      model.prompt = prompt.Text();
    } else if (std::ranges::count(config["prompts"].Keys(), name.Text()) == 0) {
      name.Fail("which is none of the prompts");
    }
  }
  if (config["truncate_dim"] && !scores) model.kept_features = config["truncate_dim"].Size();
  ReadModules(source, scores, model);
  return model;
}

}  // namespace hvm::hf
