#include "compiler/frontend/checkpoint/tokenizer/classes.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <vector>

#include "absl/strings/str_split.h"
#include "compiler/frontend/checkpoint/tokenizer/stages.h"

namespace hvm::hf {
namespace {

using JsonArray = boost::json::array;

bool FlagOr(const Json& flag, bool otherwise) { return flag ? flag.Flag() : otherwise; }

bool AddsSpace(const TokenizerInputs& inputs) { return inputs.settings["add_prefix_space"].Flag(); }

std::string NamedToken(const TokenizerInputs& inputs, const std::string& name) {
  const auto found = inputs.tokens.find(name);
  if (found == inputs.tokens.end())
    inputs.settings[name].Fail("but the tokenizer's class needs it");
  return found->second;
}

// ---- Stages

Stage MetaspaceStage(const char* prepend, bool splits) {
  return {
      {"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", prepend}, {"split", splits}};
}

Stage BpeModelWithUnknown(const TokenizerInputs& inputs) {
  Stage model = BpeModel(/*byte_fallback=*/true);
  const std::string unknown = NamedToken(inputs, "unk_token");
  if (inputs.file["model"]["vocab"][unknown]) model["unk_token"] = unknown;
  return model;
}

// A pattern has texts and the names of tokens, each of which may end in its type, as "$B:1" does.
Stage FrameOf(const TokenizerInputs& inputs, const std::string& single, const std::string& pair) {
  const auto pieces = [&](const std::string& pattern) {
    JsonArray list;
    for (const auto word : absl::StrSplit(pattern, ' ', absl::SkipEmpty())) {
      const std::string name(word.substr(0, word.find(':')));
      const bool is_text = name.starts_with('$');
      const Stage piece = {{"id", is_text ? name.substr(1) : NamedToken(inputs, name + "_token")},
                           {"type_id", name.size() < word.size() ? 1 : 0}};
      list.emplace_back(Stage{{is_text ? "Sequence" : "SpecialToken", piece}});
    }
    return list;
  };
  return {{"type", "TemplateProcessing"}, {"single", pieces(single)}, {"pair", pieces(pair)}};
}

Stage RobertaFrame(const TokenizerInputs& inputs) {
  return FrameOf(inputs, "cls $A sep", "cls $A sep sep $B sep");
}

// ---- Classes

Stage GenericStages(const TokenizerInputs&) { return {}; }

Stage BertStages(const TokenizerInputs& inputs) {
  const Json& settings = inputs.settings;
  const bool lowercase = FlagOr(settings["do_lower_case"], true);
  return {{"normalizer",
           Stage{{"type", "BertNormalizer"},
                 {"handle_chinese_chars", FlagOr(settings["tokenize_chinese_chars"], true)},
                 {"strip_accents", FlagOr(settings["strip_accents"], lowercase)},
                 {"lowercase", lowercase}}},
          {"pre_tokenizer", OfType("BertPreTokenizer")},
          {"model", Stage{{"type", "WordPiece"},
                          {"unk_token", NamedToken(inputs, "unk_token")},
                          {"continuing_subword_prefix", "##"},
                          {"max_input_chars_per_word", 100}}},
          {"post_processor", FrameOf(inputs, "cls $A sep", "cls $A sep $B:1 sep:1")},
          {"decoder", OfType("WordPiece")}};
}

Stage MpnetStages(const TokenizerInputs& inputs) {
  Stage stages = BertStages(inputs);
  stages["post_processor"] = RobertaFrame(inputs);
  return stages;
}

Stage Gpt2Stages(const TokenizerInputs& inputs) {
  return {{"normalizer", nullptr},
          {"pre_tokenizer", ByteLevelStage(AddsSpace(inputs), /*splits=*/true)},
          {"model", BpeModel(/*byte_fallback=*/false)},
          {"decoder", OfType("ByteLevel")}};
}

Stage RobertaStages(const TokenizerInputs& inputs) {
  Stage stages = Gpt2Stages(inputs);
  stages["post_processor"] = RobertaFrame(inputs);
  return stages;
}

Stage NeoxStages(const TokenizerInputs& inputs) {
  Stage stages = Gpt2Stages(inputs);
  stages["normalizer"] = OfType("NFC");
  stages["post_processor"] = nullptr;
  return stages;
}

Stage QwenStages(const TokenizerInputs& inputs, const char* words) {
  Stage stages = Gpt2Stages(inputs);
  stages["normalizer"] = OfType("NFC");
  stages["pre_tokenizer"] = SequenceOf(
      "pretokenizers",
      {SplitAt("Regex", words, "Isolated"), ByteLevelStage(AddsSpace(inputs), /*splits=*/false)});
  return stages;
}

Stage Qwen2Stages(const TokenizerInputs& inputs) { return QwenStages(inputs, kQwen2Words); }
Stage Qwen35Stages(const TokenizerInputs& inputs) { return QwenStages(inputs, kQwen35Words); }

Stage LlamaStages(const TokenizerInputs& inputs) {
  const bool prepends = FlagOr(inputs.settings["add_prefix_space"], true);
  const char* where = inputs.settings["legacy"].Flag() ? "always" : "first";
  return {{"normalizer", nullptr},
          {"pre_tokenizer", MetaspaceStage(prepends ? where : "never", /*splits=*/false)},
          {"model", BpeModel(/*byte_fallback=*/true)},
          {"decoder", SentencePieceDecoder(prepends)}};
}

Stage CodeLlamaStages(const TokenizerInputs& inputs) {
  const bool prepends = FlagOr(inputs.settings["add_prefix_space"], true);
  const auto fill = inputs.tokens.find("fill_token");
  return {{"fill_token", fill == inputs.tokens.end() ? std::string() : fill->second},
          {"normalizer", nullptr},
          {"pre_tokenizer", MetaspaceStage(prepends ? "first" : "never", /*splits=*/false)},
          {"model", BpeModelWithUnknown(inputs)},
          {"post_processor", FrameWithEnds(inputs, /*bos=*/true, /*eos=*/false)},
          {"decoder", SentencePieceDecoder(/*strips_space=*/true)}};
}

Stage GemmaStages(const TokenizerInputs& inputs) {
  return {{"normalizer", Replacing(" ", "▁")},
          {"pre_tokenizer", SplitAt("String", " ", "MergedWithPrevious")},
          {"model", BpeModelWithUnknown(inputs)},
          {"decoder", SentencePieceDecoder(/*strips_space=*/false)}};
}

// SentencePiece's table of replacements, without the normaliser's other steps.
boost::json::value CharacterMapOf(const Json& normalizer) {
  const Json steps = normalizer["normalizers"];
  for (const Json& step : steps ? steps.Items() : std::vector{normalizer}) {
    if (const Json map = step["precompiled_charsmap"]) {
      return Stage{{"type", "Precompiled"}, {"precompiled_charsmap", map.Text()}};
    }
  }
  return nullptr;
}

Stage XlmRobertaStages(const TokenizerInputs& inputs) {
  const char* prepend = FlagOr(inputs.settings["add_prefix_space"], true) ? "always" : "never";
  const Stage metaspace = MetaspaceStage(prepend, /*splits=*/true);
  return {{"normalizer", CharacterMapOf(inputs.file["normalizer"])},
          {"pre_tokenizer", SequenceOf("pretokenizers", {OfType("WhitespaceSplit"), metaspace})},
          {"model", Stage{{"unk_id", 3}, {"byte_fallback", false}, {"exact_scores", true}}},
          {"post_processor", FrameOf(inputs, "bos $A eos", "bos $A eos eos $B eos")},
          {"decoder", metaspace}};
}

constexpr const char* kBertTokens = R"({"unk_token": "[UNK]", "sep_token": "[SEP]",
    "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]"})";
constexpr const char* kRobertaTokens = R"({"bos_token": "<s>", "eos_token": "</s>",
    "unk_token": "<unk>", "sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>",
    "mask_token": "<mask>"})";
constexpr const char* kMpnetTokens = R"({"bos_token": "<s>", "eos_token": "</s>",
    "unk_token": "[UNK]", "sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>",
    "mask_token": "<mask>"})";
constexpr const char* kGpt2Tokens = R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>",
    "unk_token": "<|endoftext|>", "pad_token": null})";
constexpr const char* kNeoxTokens = R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>",
    "unk_token": "<|endoftext|>", "pad_token": "<|padding|>"})";
constexpr const char* kQwenTokens = R"({"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>",
    "pad_token": "<|endoftext|>"})";
constexpr const char* kLlamaTokens = R"({"bos_token": "<s>", "eos_token": "</s>",
    "unk_token": "<unk>"})";
constexpr const char* kCodeLlamaTokens = R"({"bos_token": "<s>", "eos_token": "</s>",
    "unk_token": "<unk>", "prefix_token": "▁<PRE>", "middle_token": "▁<MID>",
    "suffix_token": "▁<SUF>", "eot_token": "▁<EOT>", "fill_token": "<FILL_ME>"})";
constexpr const char* kGemmaTokens = R"({"bos_token": "<bos>", "eos_token": "<eos>",
    "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>"})";

struct ClassRow {
  TokenizerClass definition;
  std::string_view aliases;      // Its other names, between spaces.
  std::string_view model_types;  // Those whose own class it is, likewise.
};

constexpr ClassRow kTokenizerClasses[] = {
    {{"TokenizersBackend", "", "", "{}", GenericStages},
     " PreTrainedTokenizer PythonBackend BloomTokenizer ",
     " glm glm4 glm4_moe granite granitemoe granitemoehybrid ministral ministral3 mistral mistral3"
     " mixtral modernbert olmo2 olmo3 phi3 smolvlm "},
    {{"BertTokenizer", "WordPiece", "vocab.txt", kBertTokens, BertStages, true},
     " ElectraTokenizer MobileBertTokenizer SqueezeBertTokenizer ",
     " bert distilbert electra nomic_bert "},
    {{"DistilBertTokenizer", "WordPiece", "vocab.txt", kBertTokens, BertStages}, "", ""},
    {{"MPNetTokenizer", "WordPiece", "vocab.txt", kMpnetTokens, MpnetStages}, "", " mpnet "},
    {{"RobertaTokenizer", "BPE", "vocab.json", kRobertaTokens, RobertaStages},
     " BartTokenizer LongformerTokenizer ",
     " bart roberta "},
    {{"XLMRobertaTokenizer", "Unigram", "", kRobertaTokens, XlmRobertaStages}, "", " xlm-roberta "},
    {{"GPT2Tokenizer", "BPE", "vocab.json", kGpt2Tokens, Gpt2Stages},
     "",
     " gpt2 gpt_neo gptj opt phi starcoder2 "},
    {{"GPTNeoXTokenizer", "BPE", "vocab.json", kNeoxTokens, NeoxStages},
     "",
     " gpt_neox mamba mamba2 olmo olmoe "},
    {{"Qwen2Tokenizer", "BPE", "vocab.json", kQwenTokens, Qwen2Stages, false, true},
     "",
     " qwen2 qwen2_moe qwen3 qwen3_moe qwen3_next "},
    {{"Qwen3_5Tokenizer", "BPE", "", kQwenTokens, Qwen35Stages},
     "",
     " qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text "},
    {{"LlamaTokenizer", "BPE", "", kLlamaTokens, LlamaStages}, "", ""},
    {{"CodeLlamaTokenizer", "BPE", "", kCodeLlamaTokens, CodeLlamaStages}, "", ""},
    {{"GemmaTokenizer", "BPE", "", kGemmaTokens, GemmaStages},
     "",
     " gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text "},
};

// transformers does not believe the class that these types' checkpoints name.
constexpr std::string_view kTypesThatMisnameTheirClass =
    " modernbert phi3 qwen2 qwen3_5 qwen3_5_moe qwen3_5_moe_text smolvlm ";

bool IsListed(std::string_view list, const std::string& word) {
  return list.find(" " + word + " ") != list.npos;
}

template <typename Predicate>
const TokenizerClass* FindClass(const Predicate& matches) {
  const ClassRow* found = std::ranges::find_if(kTokenizerClasses, matches);
  return found == std::end(kTokenizerClasses) ? nullptr : &found->definition;
}

}  // namespace

const TokenizerClass& GenericTokenizerClass() { return kTokenizerClasses[0].definition; }

Json DeclaredTokenizerClass(const Json& settings, const Json& config) {
  return settings["tokenizer_class"].Or(config["tokenizer_class"]);
}

const TokenizerClass* ChooseTokenizerClass(const Json& settings, const Json& config,
                                           std::string_view tokenizer_json) {
  const std::string type = config["model_type"].Text();
  const TokenizerClass* own =
      FindClass([&](const ClassRow& row) { return IsListed(row.model_types, type); });
  const Json code = settings["auto_map"];
  const bool has_code = code.is_array() || code["AutoTokenizer"];
  const Json declared = DeclaredTokenizerClass(settings, config);
  if (!declared) return own != nullptr || has_code ? own : &GenericTokenizerClass();

  std::string name = declared.Text();
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  if (!has_code) {
    if (own != nullptr && (own->is_generic() || IsListed(kTypesThatMisnameTheirClass, type)))
      return own;
    if (name == "LlamaTokenizer" && tokenizer_json.find(R"("ByteLevel")") != tokenizer_json.npos) {
      return &GenericTokenizerClass();
    }
  }
  return FindClass([&](const ClassRow& row) {
    return row.definition.name == name || IsListed(row.aliases, name);
  });
}

boost::json::object FrameWithEnds(const TokenizerInputs& inputs, bool bos, bool eos) {
  bos &= inputs.tokens.contains("bos_token");
  eos &= inputs.tokens.contains("eos_token");
  const std::string single = std::string(bos ? "bos $A" : "$A") + (eos ? " eos" : "");
  return FrameOf(inputs, single, single + (bos ? " bos:1 $B:1" : " $B:1") + (eos ? " eos:1" : ""));
}

}  // namespace hvm::hf
