#include "compiler/frontend/checkpoint/tokenizer.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/frontend/checkpoint/tokenizer/added_tokens.h"
#include "compiler/frontend/checkpoint/tokenizer/classes.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/graph.h"
#include "schema/tokenizer_assets.h"

namespace hvm::hf {
namespace {

using Assets = std::map<std::string, std::string>;

constexpr const char* kUseTheFileAsItIs =
    "; to use tokenizer.json as it is, set 'tokenizer_class' to \"TokenizersBackend\"";

std::optional<std::string> ReadTextIfPresent(const std::string& path) {
  if (std::error_code error; !std::filesystem::exists(path, error)) return std::nullopt;
  return ReadText(path);
}

// Templates in files of their own take the place of all those in the settings.
void AddChatTemplates(const std::string& folder, const Json& settings, Assets& assets) {
  bool has_files = false;
  for (const char* asset : {schema::kChatTemplateAsset, schema::kToolTemplateAsset}) {
    if (std::optional<std::string> source = ReadTextIfPresent(folder + "/" + asset)) {
      assets[asset] = *std::move(source);
      has_files = true;
    }
  }
  if (has_files) return;
  const Json chat = settings["chat_template"].Or(
      Json::ReadIfPresent(folder + "/chat_template.json")["chat_template"]);
  const auto add = [&](const std::string& name, const Json& source) {
    if (name == "default") assets[schema::kChatTemplateAsset] = source.Text();
    if (name == "tool_use") assets[schema::kToolTemplateAsset] = source.Text();
  };
  if (chat.is_string()) {
    add("default", chat);
  } else if (chat.is_array()) {
    for (const Json& named : chat.Items()) add(named["name"].Text(), named["template"]);
  } else {
    for (const std::string& name : chat.Keys()) add(name, chat[name]);
  }
}

std::vector<std::string> LinesOf(const std::string& text) {
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  for (std::string& line : lines) absl::StripTrailingAsciiWhitespace(&line);
  return lines;
}

// A tokenizer.json that has only the vocabulary, from the files that came before that format.
std::optional<std::string> ReadPlainVocabulary(const std::string& folder,
                                               const TokenizerClass& tokenizer_class) {
  if (tokenizer_class.vocabulary.empty()) return std::nullopt;
  const std::string path = folder + "/" + std::string(tokenizer_class.vocabulary);
  const std::optional<std::string> text = ReadTextIfPresent(path);
  if (!text) return std::nullopt;
  boost::json::object ids;
  boost::json::object model = {{"type", tokenizer_class.model}};
  if (tokenizer_class.model == "WordPiece") {
    int64_t id = 0;
    for (const std::string& token : LinesOf(*text)) ids[token] = id++;
  } else {
    const Json vocabulary = Json::Parse(*text, path);
    for (const std::string& token : vocabulary.Keys()) ids[token] = vocabulary[token].Integer();
    boost::json::array& merges = model["merges"].emplace_array();
    for (const std::string& line : LinesOf(ReadText(folder + "/merges.txt"))) {
      if (!line.empty()) merges.emplace_back(line);
    }
  }
  model["vocab"] = std::move(ids);
  return boost::json::serialize(boost::json::object{{"model", std::move(model)}});
}

// Old files do not name it.
std::string SubwordModelType(const Json& model) {
  if (model["type"]) return model["type"].Text();
  if (model["merges"]) return "BPE";
  return model["vocab"].is_array() ? "Unigram" : "WordPiece";
}

bool Suits(const TokenizerClass& tokenizer_class, const Json& file, const GatheredTokens& tokens) {
  if (tokenizer_class.is_generic()) return true;
  if (SubwordModelType(file["model"]) != tokenizer_class.model) return false;
  const auto unknown = tokens.named.find("unk_token");
  return tokenizer_class.model != "WordPiece" ||
         (unknown != tokens.named.end() && file["model"]["vocab"][unknown->second]);
}

void RefuseUnsupported(const Json& settings, const Json& config, const Json& file, bool decodes) {
  for (const char* key : {"fast_tokenizer_files", "gguf_file", "post_processor"}) {
    if (settings[key]) settings[key].Refuse();
  }
  if (!settings["init_inputs"].Items().empty()) settings["init_inputs"].Refuse();
  // From version 5 on, transformers saves the mended expression in tokenizer.json.
  const Json version = config["transformers_version"];
  const std::string type = config["model_type"].Text();
  if (settings["fix_mistral_regex"].Flag() && (!version || version.Text() < "5") &&
      (type.starts_with("mistral") || type == "ministral")) {
    settings["fix_mistral_regex"].Refuse();
  }
  const Json cleans = settings["clean_up_tokenization_spaces"];
  const Json even_bpe =
      settings["clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"];
  if (decodes && cleans.Flag() && (SubwordModelType(file["model"]) != "BPE" || even_bpe.Flag())) {
    cleans.Fail("which is not supported; set it to false to keep spaces before punctuation");
  }
}

std::string TruncationSide(const Json& settings, const Json& file) {
  const Json side = settings["truncation_side"].Or(file["truncation"]["direction"]);
  const std::string name = side ? absl::AsciiStrToLower(side.Text()) : "right";
  if (name != "left" && name != "right") side.Fail(R"(not "left" or "right")");
  return name;
}

bool GivesTokenTypes(const TokenizerClass& tokenizer_class, const Json& settings) {
  const Json names = settings["model_input_names"];
  if (!names) return tokenizer_class.gives_token_types;
  return std::ranges::any_of(names.Items(),
                             [](const Json& name) { return name.Text() == "token_type_ids"; });
}

// As schema/tokenizer_assets.h lays down.
boost::json::object Overrides(const TokenizerClass& tokenizer_class,
                              const TokenizerInputs& inputs) {
  const Json& settings = inputs.settings;
  boost::json::object overrides = tokenizer_class.stages(inputs);
  overrides["truncation_side"] = TruncationSide(settings, inputs.file);
  overrides["split_special_tokens"] = settings["split_special_tokens"].Flag();
  if (const Json listed = settings["chat_control_tokens"]) {
    boost::json::array& tokens = overrides["chat_control_tokens"].emplace_array();
    for (const Json& token : listed.Items()) tokens.emplace_back(token.Text());
  }
  return overrides;
}

}  // namespace

void AddTokenizer(const std::string& folder, const Json& config, schema::LanguageModel& model,
                  Assets& assets) {
  const Json settings = Json::ReadIfPresent(folder + "/tokenizer_config.json");
  AddChatTemplates(folder, settings, assets);

  std::string path = folder + "/" + schema::kTokenizerAsset;
  std::optional<std::string> text = ReadTextIfPresent(path);
  const bool is_plain = !text;
  const Json declared = DeclaredTokenizerClass(settings, config);
  const TokenizerClass* chosen =
      ChooseTokenizerClass(settings, config, text ? *text : std::string_view());
  if (is_plain && chosen != nullptr) {
    path = folder + "/" + std::string(chosen->vocabulary);
    text = ReadPlainVocabulary(folder, *chosen);
  }
  if (!text) return;
  if (chosen == nullptr) {
    declared.Or(settings["auto_map"])
        .Fail(absl::StrCat("which is not supported", kUseTheFileAsItIs));
  }
  if (text->starts_with("version https://git-lfs")) {
    throw ir::GraphError(path + " is a Git LFS pointer: fetch the file with `git lfs pull`");
  }
  const Json file = Json::Parse(*text, path);
  RefuseUnsupported(settings, config, file, model.kind == schema::LanguageModel::Kind::kDecoder);

  const bool gives_token_types = GivesTokenTypes(*chosen, settings);
  GatheredTokens tokens = GatherTokens(folder, *chosen, settings, file);
  if (!Suits(*chosen, file, tokens)) {
    if (declared || is_plain) {
      declared.Or(config["model_type"])
          .Fail(absl::StrCat("but ", path, " is no ", std::string(chosen->model),
                             " vocabulary with the tokens of a ", std::string(chosen->name),
                             is_plain ? "" : kUseTheFileAsItIs));
    }
    // Only the model's type suggested the class, which could not work.
    chosen = &GenericTokenizerClass();
    tokens = GatherTokens(folder, *chosen, settings, file);
  }
  const TokenizerInputs inputs = {settings, file, tokens.named};
  boost::json::object overrides = Overrides(*chosen, inputs);
  // transformers heeds these two only where there is no tokenizer.json.
  if (is_plain && !overrides["post_processor"].is_object()) {
    overrides["post_processor"] =
        FrameWithEnds(inputs, settings["add_bos_token"].Flag(), settings["add_eos_token"].Flag());
  }
  overrides["token_type_ids"] = gives_token_types;
  overrides["added_tokens"] = std::move(tokens.added);
  model.special_tokens = std::move(tokens.named);
  assets[schema::kTokenizerOverridesAsset] = boost::json::serialize(overrides);
  assets[schema::kTokenizerAsset] = *std::move(text);
}

}  // namespace hvm::hf
