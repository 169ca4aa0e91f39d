#include "compiler/frontend/checkpoint/gguf/text.h"

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/checkpoint/generation.h"
#include "compiler/frontend/checkpoint/tokenizer/classes.h"
#include "compiler/frontend/checkpoint/tokenizer/stages.h"
#include "schema/tokenizer_assets.h"

namespace hvm::hf::gguf {
namespace {

enum TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

constexpr size_t kLongestMerged = 256;  // In bytes. SentencePiece's pieces are far shorter.

// How a byte-level vocabulary cuts a text into words. The file has only a name for that.
struct Splitter {
  std::string_view names;  // Between spaces.
  const char* words;       // Null for GPT-2's.
  bool takes_whole_words = false;
  bool starts_with_bos = false;  // If the file does not say.
  bool composes = false;         // To NFC.
  bool splits_digits = false;
};

constexpr auto kSplitters = std::to_array<Splitter>({
    {" llama-bpe llama3 llama-v3 ", kLlama3Words, true, true},
    {" smaug-bpe dbrx ", kLlama3Words},
    {.names = " qwen2 deepseek-r1-qwen ", .words = kQwen2Words, .composes = true},
    {.names = " qwen35 ", .words = kQwen35Words, .composes = true},
    {" gpt-4o ", kO200kWords, true},
    {" tekken ", kTekkenWords, true, true},
    {" gpt-2 ", nullptr},
    {.names = " smollm refact starcoder ", .words = nullptr, .splits_digits = true},
});

// Files name one end token, or two, where generation_config.json named them all. As in llama.cpp,
// the others are known by their spelling.
constexpr std::array kEndings = {"<|eot_id|>", "<|eom_id|>",    "<|end_of_text|>",
                                 "<|im_end|>", "<|endoftext|>", "<end_of_turn>",
                                 "<eos>",      "<|return|>",    "<|call|>"};

class Vocabulary {
 public:
  explicit Vocabulary(const Json& metadata) : metadata_(metadata) {
    for (const Json& token : Setting("tokens").Items()) tokens_.push_back(token.Text());
    for (const Json& type : Setting("token_type").Items()) types_.push_back(type.Integer());
    if (tokens_.empty()) Setting("tokens").Fail("not a vocabulary");
    if (types_.empty()) types_.resize(tokens_.size(), kNormal);
    if (types_.size() != tokens_.size()) Setting("token_type").Fail("not one for each token");
    for (size_t id = 0; id < tokens_.size(); ++id) ids_[tokens_[id]] = static_cast<int32_t>(id);
    const bool is_sentencepiece = Setting("model").Text() == "llama";
    if (!is_sentencepiece && Setting("model").Text() != "gpt2") Setting("model").Refuse();
    Name("unk_token", "unknown_token_id", is_sentencepiece ? 0 : -1);
    Name("bos_token", "bos_token_id", is_sentencepiece ? 1 : -1);
    Name("eos_token", "eos_token_id", is_sentencepiece ? 2 : -1);
    Name("pad_token", "padding_token_id", -1);
    stages_ = is_sentencepiece ? SentencePiece() : ByteLevel();
  }

  const std::map<std::string, std::string>& named() const { return named_; }

  std::string TokenizerJson() const {
    Stage file = stages_;
    Stage& ids = file["model"].as_object()["vocab"].emplace_object();
    boost::json::array added;
    for (size_t id = 0; id < tokens_.size(); ++id) {
      ids[tokens_[id]] = id;
      if (types_[id] != kControl && types_[id] != kUnknown && types_[id] != kUserDefined) continue;
      added.emplace_back(Stage{{"id", id},
                               {"content", tokens_[id]},
                               {"special", types_[id] != kUserDefined},
                               {"normalized", false}});
    }
    file["added_tokens"] = std::move(added);
    return boost::json::serialize(file);
  }

  boost::json::array EndTokens() const {
    std::set<int64_t> ends;
    if (named_.contains("eos_token")) ends.insert(ids_.at(named_.at("eos_token")));
    for (const char* key : {"eot_token_id", "eom_token_id"}) {
      if (Setting(key)) ends.insert(Setting(key).Integer());
    }
    for (const char* spelling : kEndings) {
      if (ids_.contains(spelling)) ends.insert(ids_.at(spelling));
    }
    boost::json::array list(ends.begin(), ends.end());
    return list;
  }

 private:
  Json Setting(const std::string& key) const { return metadata_["tokenizer.ggml." + key]; }
  bool FlagOr(const std::string& key, bool otherwise) const {
    return Setting(key) ? Setting(key).Flag() : otherwise;
  }

  // Some files have an id out of range for a token that they lack.
  void Name(const char* name, const char* key, int64_t otherwise) {
    const int64_t id = Setting(key) ? Setting(key).Integer() : otherwise;
    if (id >= 0 && id < std::ssize(tokens_)) named_[name] = tokens_[id];
  }

  Stage Frame(bool starts_with_bos) const {
    const Json none = Json::Parse("{}", "");
    return FrameWithEnds({none, none, named_}, FlagOr("add_bos_token", starts_with_bos),
                         FlagOr("add_eos_token", false));
  }

  Stage ByteLevel() const {
    const Json name = Setting("pre");
    const auto* splitter = std::ranges::find_if(kSplitters, [&](const Splitter& one) {
      return name && one.names.find(" " + name.Text() + " ") != std::string_view::npos;
    });
    if (splitter == kSplitters.end())
      name.Fail("which is no known way to split words; try the checkpoint that it was made from");
    std::vector<Stage> steps;
    if (splitter->splits_digits) steps.push_back({{"type", "Digits"}, {"individual_digits", true}});
    if (splitter->words != nullptr) steps.push_back(SplitAt("Regex", splitter->words, "Isolated"));
    steps.push_back(ByteLevelStage(FlagOr("add_space_prefix", false), splitter->words == nullptr));
    Stage model = BpeModel(/*byte_fallback=*/false);
    model["ignore_merges"] = splitter->takes_whole_words;
    boost::json::array& merges = model["merges"].emplace_array();
    for (const Json& merge : Setting("merges").Items()) merges.emplace_back(merge.Text());
    Stage stages = {{"pre_tokenizer", SequenceOf("pretokenizers", steps)},
                    {"post_processor", Frame(splitter->starts_with_bos)},
                    {"decoder", OfType("ByteLevel")}};
    if (splitter->composes) stages["normalizer"] = OfType("NFC");
    stages["model"] = std::move(model);
    return stages;
  }

  // SentencePiece joins the two neighbours whose union has the best score, so any two tokens that
  // spell a third are a merge of that rank.
  boost::json::array MergesByScore() const {
    const std::vector<Json> scores = Setting("scores").Items();
    if (scores.size() != tokens_.size()) Setting("scores").Fail("not one for each token");
    std::vector<std::pair<double, size_t>> ranked;
    for (size_t id = 0; id < tokens_.size(); ++id) {
      if (std::isnan(scores[id].Real())) scores[id].Fail("not a number");
      const bool is_text = types_[id] == kNormal || types_[id] == kUserDefined;
      if (is_text && tokens_[id].size() <= kLongestMerged)
        ranked.emplace_back(-scores[id].Real(), id);
    }
    std::ranges::sort(ranked);
    boost::json::array merges;
    for (const auto& [rank, id] : ranked) {
      const std::string_view token = tokens_[id];
      for (size_t cut = 1; cut < token.size(); ++cut) {
        if (!ids_.contains(token.substr(0, cut)) || !ids_.contains(token.substr(cut))) continue;
        boost::json::array& pair = merges.emplace_back(nullptr).emplace_array();
        pair.emplace_back(token.substr(0, cut));
        pair.emplace_back(token.substr(cut));
      }
    }
    return merges;
  }

  Stage SentencePiece() const {
    if (FlagOr("remove_extra_whitespaces", false)) Setting("remove_extra_whitespaces").Refuse();
    const bool prepends = FlagOr("add_space_prefix", true);
    std::vector<Stage> steps = {Replacing(" ", "▁")};
    if (prepends) steps.push_back({{"type", "Prepend"}, {"prepend", "▁"}});
    Stage stages = {{"normalizer", SequenceOf("normalizers", steps)},
                    {"post_processor", Frame(/*starts_with_bos=*/true)},
                    {"decoder", SentencePieceDecoder(prepends)}};
    Stage& model = (stages["model"] = BpeModel(/*byte_fallback=*/true)).as_object();
    if (named_.contains("unk_token")) model["unk_token"] = named_.at("unk_token");
    model["merges"] = MergesByScore();
    return stages;
  }

  const Json& metadata_;
  std::vector<std::string> tokens_;
  std::vector<int64_t> types_;
  std::unordered_map<std::string_view, int32_t> ids_;  // Of two alike, the later.
  std::map<std::string, std::string> named_;
  Stage stages_;
};

// As generation_config.json has them.
boost::json::object SamplingOf(const Json& metadata) {
  const auto setting = [&](const std::string& key) { return metadata["general.sampling." + key]; };
  for (const char* key : {"mirostat", "xtc_probability"}) {
    if (setting(key).RealOr(0) != 0) setting(key).Refuse();
  }
  boost::json::object generation;
  constexpr auto kNames = std::to_array<std::pair<const char*, const char*>>(
      {{"temp", "temperature"},
       {"top_k", "top_k"},
       {"top_p", "top_p"},
       {"min_p", "min_p"},
       {"penalty_repeat", "repetition_penalty"}});
  for (const auto& [key, name] : kNames) {
    if (!setting(key)) continue;
    if (std::isnan(setting(key).Real())) setting(key).Fail("not a number");
    generation[name] = setting(key).Real();
    if (std::string_view(key) != "penalty_repeat") generation["do_sample"] = true;
  }
  return generation;
}

}  // namespace

void AddText(const Json& metadata, schema::LanguageModel& model,
             std::map<std::string, std::string>& assets) {
  boost::json::object generation = SamplingOf(metadata);
  if (const Json kind = metadata["tokenizer.ggml.model"];
      kind && kind.Text() != "none" && kind.Text() != "no_vocab") {
    const Vocabulary vocabulary(metadata);
    const std::string& text = assets[schema::kTokenizerAsset] = vocabulary.TokenizerJson();
    Json::Parse(text, "the tokenizer of " + metadata.file());  // Its tokens may not be UTF-8.
    model.special_tokens = vocabulary.named();
    generation["eos_token_id"] = vocabulary.EndTokens();
  }
  const Json settings = Json::Of(std::move(generation), "the sampling of " + metadata.file());
  AddGeneration(settings, settings["eos_token_id"], model);
  if (const Json chat = metadata["tokenizer.chat_template"])
    assets[schema::kChatTemplateAsset] = chat.Text();
  if (const Json chat = metadata["tokenizer.chat_template.tool_use"])
    assets[schema::kToolTemplateAsset] = chat.Text();
}

}  // namespace hvm::hf::gguf
