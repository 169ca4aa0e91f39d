#include "compiler/frontend/checkpoint/import.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "compiler/frontend/checkpoint/hub.h"
#include "compiler/frontend/checkpoint/tokenizer.h"
#include "compiler/frontend/decoder/decoder.h"
#include "compiler/frontend/encoder/encoder.h"
#include "compiler/frontend/family.h"
#include "compiler/frontend/mapped_file.h"
#include "schema/language_model.h"

namespace hvm::hf {
namespace {

DType DeclaredType(const Json& config) {
  const auto in = [](const Json& part) { return part["dtype"].Or(part["torch_dtype"]); };
  const Json name = in(config).Or(in(config["text_config"]));
  if (!name || name.Text() == "float32") return DType::kF32;
  if (name.Text() != "float16" && name.Text() != "bfloat16") name.Refuse();
  return name.Text() == "float16" ? DType::kF16 : DType::kBF16;
}

// These choose among tokens and leave the logits alone, so the model is of use without them.
void WarnOfSearchSettings(const Json& generation, const Reporter& reporter) {
  constexpr auto kNeutral =
      std::to_array<std::pair<const char*, double>>({{"num_beams", 1},
                                                     {"no_repeat_ngram_size", 0},
                                                     {"min_length", 0},
                                                     {"min_new_tokens", 0},
                                                     {"typical_p", 1},
                                                     {"epsilon_cutoff", 0},
                                                     {"eta_cutoff", 0},
                                                     {"penalty_alpha", 0},
                                                     {"guidance_scale", 1},
                                                     {"encoder_repetition_penalty", 1}});
  const auto warn = [&](const std::string& key) {
    reporter.Warn("the checkpoint sets '" + key + "' for generation, which is not applied");
  };
  for (const auto& [key, neutral] : kNeutral) {
    if (generation[key].RealOr(neutral) != neutral) warn(key);
  }
  for (const char* key :
       {"bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias",
        "forced_bos_token_id", "forced_eos_token_id", "stop_strings", "top_h"}) {
    if (generation[key]) warn(key);
  }
}

void AddGeneration(const std::string& folder, const Json& config, const Json& settings,
                   const Reporter& reporter, schema::LanguageModel& model) {
  const std::string path = folder + "/generation_config.json";
  const Json generation = std::filesystem::exists(path) ? Json::Read(path) : config;
  WarnOfSearchSettings(generation, reporter);
  const Json ends =
      generation["eos_token_id"].Or(config["eos_token_id"]).Or(settings["eos_token_id"]);
  for (const Json& end : ends.is_array() || !ends ? ends.Items() : std::vector{ends}) {
    if (end.Integer() >= 0 && end.Integer() < model.vocabulary)
      model.end_tokens.push_back(static_cast<int32_t>(end.Integer()));
  }
  const auto real = [&](const char* key, double otherwise) {
    return static_cast<float>(generation[key].RealOr(otherwise));
  };
  model.sampling.repetition_penalty = real("repetition_penalty", 1);
  if (!generation["do_sample"].Flag()) return;
  model.sampling.temperature = real("temperature", 1);
  model.sampling.top_k = static_cast<int32_t>(std::clamp(generation["top_k"].RealOr(50), 0.0, 1e9));
  model.sampling.top_p = real("top_p", 1);
  model.sampling.min_p = real("min_p", 0);
}

Checkpoint Import(const std::string& folder, const ImportOptions& options) {
  const Json config = Json::Read(folder + "/config.json");
  if (config["quantization_config"]) config["quantization_config"].Refuse();
  const auto [family, settings] = Identify(config);
  const Weights weights = options.random_weights
                              ? Weights::Random(options.dtype.value_or(DeclaredType(config)))
                              : Weights::Open(folder);
  const DType stored = options.dtype.value_or(weights.dtype());
  // A change of type goes by way of f32, where the rewrites can see what must stay wide or
  // overflows.
  const DType built = stored == weights.dtype() ? stored : DType::kF32;
  Parameters parameters(weights, built, stored);
  const Module root(settings, parameters);

  Checkpoint checkpoint;
  if (stored != built) checkpoint.dtype = stored;
  schema::LanguageModel model;
  if (const auto logits = family.decoder) {
    if (const Json causal = settings["is_causal"]; causal && !causal.Flag()) causal.Refuse();
    Decoder decoder = BuildDecoder([&](Step& step) { return logits(root, step); },
                                   settings["max_position_embeddings"].Size(), stored);
    checkpoint.module = std::move(decoder.module);
    checkpoint.state = std::move(decoder.state);
    model = std::move(decoder.model);
    AddGeneration(folder, config, settings, options.reporter, model);
  } else {
    Encoder encoder = BuildEncoder(folder, family.encoder, root);
    checkpoint.module = std::move(encoder.module);
    model = std::move(encoder.model);
  }
  AddTokenizer(folder, config, model, checkpoint.assets);
  if (!options.random_weights && !checkpoint.assets.contains(schema::kTokenizerAsset)) {
    options.reporter.Warn(folder + " has no tokenizer.json, so the model will take token ids only");
  }
  checkpoint.assets[schema::kLanguageModelAsset] = schema::Encode(model);
  return checkpoint;
}

}  // namespace

bool IsCheckpoint(const std::string& source) {
  std::error_code error;
  return std::filesystem::is_directory(source, error) || IsHubName(source);
}

absl::StatusOr<Checkpoint> ImportCheckpoint(const std::string& source,
                                            const ImportOptions& options) {
  try {
    if (!IsHubName(source)) return Import(source, options);
    Snapshot snapshot(source, options.reporter);
    if (!options.random_weights) {
      // What is not supported is refused before gigabytes are downloaded.
      Import(snapshot.folder(), {.dtype = DType::kF32, .random_weights = true});
      snapshot.FetchWeights();
    }
    return Import(snapshot.folder(), options);
  } catch (const std::filesystem::filesystem_error& error) {
    return absl::FailedPreconditionError(error.what());
  } catch (const ir::GraphError& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

}  // namespace hvm::hf
