#include "compiler/frontend/checkpoint/import.h"

#include <algorithm>
#include <filesystem>
#include <functional>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/checkpoint/adapter.h"
#include "compiler/frontend/checkpoint/generation.h"
#include "compiler/frontend/checkpoint/gguf/model.h"
#include "compiler/frontend/checkpoint/gguf/text.h"
#include "compiler/frontend/checkpoint/source.h"
#include "compiler/frontend/checkpoint/tokenizer.h"
#include "compiler/frontend/decoder/decoder.h"
#include "compiler/frontend/encoder/encoder.h"
#include "compiler/frontend/family.h"
#include "schema/language_model.h"
#include "schema/tokenizer_assets.h"

namespace hvm::hf {
namespace {

DType DeclaredType(const Json& config) {
  const auto in = [](const Json& part) { return part["dtype"].Or(part["torch_dtype"]); };
  const Json name = in(config).Or(in(config["text_config"]));
  if (!name || name.Text() == "float32") return DType::kF32;
  if (name.Text() != "float16" && name.Text() != "bfloat16") name.Refuse();
  return name.Text() == "float16" ? DType::kF16 : DType::kBF16;
}

// The folders that a model's files come from. They differ only for an adapter.
struct Sources {
  Source& named;
  Source& base;  // Of config.json, generation_config.json and the weights.
  Source& tokenizer;
};

void FetchTokenizer(Source& source, bool chats) {
  const bool has_one_file = source.Has(schema::kTokenizerAsset);
  for (const char* file : {"vocab.txt", "vocab.json", "merges.txt"}) {
    if (!has_one_file) source.Has(file);
  }
  if (!source.ReadIfPresent("tokenizer_config.json")["added_tokens_decoder"]) {
    source.Has("special_tokens_map.json");
    source.Has("added_tokens.json");
  }
  if (!chats) return;
  if (!source.Has(schema::kChatTemplateAsset)) source.Has("chat_template.json");
  source.Has(schema::kToolTemplateAsset);
}

schema::LanguageModel AddBody(const Architecture& architecture, const Module& root,
                              Checkpoint& checkpoint) {
  Decoder decoder =
      BuildDecoder([&](Step& step) { return architecture.family.decoder(root, step); },
                   architecture.Context(), root.parameters().stored());
  checkpoint.module = std::move(decoder.module);
  return decoder.model;
}

schema::LanguageModel AddDecoder(const Sources& sources, const Architecture& architecture,
                                 const Module& root, Checkpoint& checkpoint) {
  const Json& settings = architecture.settings;
  if (const Json causal = settings["is_causal"]; causal && !causal.Flag()) causal.Refuse();
  if (sources.named.Has("modules.json")) {
    throw ir::GraphError(
        sources.named.Path("modules.json") +
        " makes this decoder an embedder or a reranker, which is not supported for " +
        architecture.family.model_type);
  }
  schema::LanguageModel model = AddBody(architecture, root, checkpoint);
  const Json config = sources.base.Read("config.json");
  const char* generation = "generation_config.json";
  AddGeneration(sources.base.Has(generation) ? sources.base.Read(generation) : config,
                config["eos_token_id"].Or(settings["eos_token_id"]), model);
  return model;
}

schema::LanguageModel AddEncoder(const Sources& sources, const Architecture& architecture,
                                 const Module& root, Checkpoint& checkpoint) {
  const SentenceModel sentences = ReadSentenceModel(sources.named, architecture.labels > 0);
  if (!sentences.prompt.empty()) checkpoint.assets[schema::kPromptAsset] = sentences.prompt;
  int64_t context = architecture.Context();
  const Json tokenizer = sources.tokenizer.ReadIfPresent("tokenizer_config.json");
  if (sentences.max_tokens) {
    context = std::min(context, *sentences.max_tokens);
  } else if (const Json limit = tokenizer["model_max_length"].Or(tokenizer["max_len"]);
             limit && limit.Real() < static_cast<double>(context)) {  // It is 1e30 for no limit.
    context = limit.Size();
  }
  checkpoint.module =
      BuildEncoder(architecture.family.encoder, root, context, architecture.labels, sentences);
  return {.kind = schema::LanguageModel::Kind::kEncoder,
          .context_length = static_cast<int32_t>(context),
          .vocabulary = static_cast<int32_t>(architecture.settings["vocab_size"].Size())};
}

// Adds the functions and the tokenizer, and says what the model is.
using AddModel = std::function<schema::LanguageModel(const Module& root, Checkpoint& checkpoint)>;

// `adapter` may be null.
Checkpoint Build(const AddModel& add_model, const Architecture& architecture, Weights weights,
                 const Adapter* adapter, std::optional<DType> dtype) {
  const Family& family = architecture.family;
  const bool decodes = family.decoder != nullptr;
  const std::string head = "lm_head.weight";
  const std::string embedding = family.embedding + ".weight";
  if (decodes && architecture.settings["tie_word_embeddings"].Flag()) weights.Tie(head, embedding);
  if (adapter != nullptr) adapter->MergeInto(weights);
  if (decodes) weights.ShareIfEqual(head, embedding);

  const DType stored = dtype.value_or(weights.dtype());
  // A change of type goes by way of f32, where the rewrites can see what must stay wide or
  // overflows.
  const DType built = stored == weights.dtype() ? stored : DType::kF32;
  weights.DequantizeTo(built);
  Parameters parameters(weights, built, stored);
  Checkpoint checkpoint;
  if (stored != built) checkpoint.dtype = stored;
  const schema::LanguageModel model =
      add_model(Module(architecture.settings, parameters), checkpoint);
  weights.RefuseUnread(family.unneeded);
  checkpoint.assets[schema::kLanguageModelAsset] = schema::Encode(model);
  return checkpoint;
}

// On the hub, weights beside an adapter may have it merged in already.
bool HoldsBaseModel(Source& source) {
  return source.is_local() && source.Has("config.json") &&
         Weights::FindFile(source, source.Read("config.json"));
}

void TellOfOmissions(const Architecture& architecture, const Reporter& reporter) {
  if (architecture.drops_tower)
    reporter.Warn("only the text model is compiled; the vision tower is left out");
  if (architecture.family.decoder != nullptr &&
      architecture.Context() < architecture.settings["max_position_embeddings"].Size()) {
    reporter.Warn(absl::StrCat("the context is ", architecture.Context(),
                               " tokens, as far as LongRoPE's short_factor holds; for all of it, "
                               "set short_factor to long_factor in config.json"));
  }
}

Checkpoint ImportGguf(Source& source, const std::string& name, const ImportOptions& options) {
  if (options.random_weights)
    throw ir::GraphError("random weights are for a config.json, and not for a GGUF file");
  const gguf::File file = gguf::Read(source, name);
  gguf::Model converted = gguf::Translate(file);
  const Architecture architecture = Identify(converted.config);
  const auto add_model = [&](const Module& root, Checkpoint& checkpoint) {
    schema::LanguageModel model = AddBody(architecture, root, checkpoint);
    gguf::AddText(file.metadata, model, checkpoint.assets);
    return model;
  };
  return Build(add_model, architecture, std::move(converted.weights), nullptr, options.dtype);
}

void TellOfNoTokenizer(Source& source, const std::string& name, const Reporter& reporter) {
  const bool has_other = source.Fetch("tokenizer.model") || source.Fetch("tekken.json");
  reporter.Warn(absl::StrCat(
      name, " has no tokenizer",
      has_other ? " but a tokenizer.model or tekken.json, from which save_pretrained of "
                  "transformers' AutoTokenizer makes the tokenizer.json that is read"
                : "",
      ", so the model will take token ids only"));
}

Checkpoint Import(const std::string& name, const ImportOptions& options) {
  if (!IsHubName(name) && gguf::IsFile(name)) {
    const std::filesystem::path path = name;
    // A folder that is missing must not pass for a name on the hub.
    Source folder(std::filesystem::absolute(path).parent_path(), options.reporter);
    return ImportGguf(folder, path.filename(), options);
  }
  Source named(name, options.reporter);
  if (const std::optional<std::string> file = named.FindGguf())
    return ImportGguf(named, *file, options);
  std::optional<Adapter> adapter;
  std::optional<Source> elsewhere;
  if (named.Has(Adapter::kConfigFile)) {
    adapter.emplace(named);
    if (!HoldsBaseModel(named)) elsewhere.emplace(adapter->BaseName(), options.reporter);
    if (elsewhere && elsewhere->Has(Adapter::kConfigFile)) {
      throw ir::GraphError(absl::StrCat("the base model of ", name, ", ", adapter->BaseName(),
                                        ", has an adapter too; merge that one with peft first"));
    }
  }
  Source& base = elsewhere ? *elsewhere : named;
  const bool has_tokenizer =
      named.Has("tokenizer_config.json") || named.Has(schema::kTokenizerAsset);
  const Sources sources{named, base, has_tokenizer ? named : base};

  if (!base.Fetch("config.json")) base.FailToFind(absl::StrCat("config.json", kNeedsConfig));
  const Json config = base.Read("config.json");
  Architecture architecture = Identify(config, named.Has("modules.json"));
  if (adapter) adapter->Amend(architecture);
  TellOfOmissions(architecture, options.reporter);
  const Quantization quantization(config);
  const auto add_model = [&](const Module& root, Checkpoint& checkpoint) {
    const bool decodes = architecture.family.decoder != nullptr;
    schema::LanguageModel model =
        (decodes ? AddDecoder : AddEncoder)(sources, architecture, root, checkpoint);
    FetchTokenizer(sources.tokenizer, decodes);
    AddTokenizer(sources.tokenizer.folder(), config, model, checkpoint.assets);
    return model;
  };
  if (options.random_weights) {
    const DType dtype = options.dtype ? *options.dtype : DeclaredType(config);
    return Build(add_model, architecture, Weights::Random(dtype, quantization), nullptr, dtype);
  }
  // What is not supported is refused before gigabytes are downloaded.
  if (!base.is_local()) Build(add_model, architecture, Weights::Random(DType::kF32), nullptr, {});
  Checkpoint checkpoint = Build(add_model, architecture, Weights::Open(base, config, quantization),
                                adapter ? &*adapter : nullptr, options.dtype);
  if (!checkpoint.assets.contains(schema::kTokenizerAsset))
    TellOfNoTokenizer(sources.tokenizer, name, options.reporter);
  return checkpoint;
}

}  // namespace

bool IsCheckpoint(const std::string& source) {
  std::error_code error;
  return std::filesystem::is_directory(source, error) || IsHubName(source) || gguf::IsFile(source);
}

absl::StatusOr<Checkpoint> ImportCheckpoint(const std::string& source,
                                            const ImportOptions& options) {
  try {
    return Import(source, options);
  } catch (const std::filesystem::filesystem_error& error) {
    return absl::FailedPreconditionError(error.what());
  } catch (const ir::GraphError& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

}  // namespace hvm::hf
