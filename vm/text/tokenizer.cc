#include "vm/text/tokenizer.h"

#include <algorithm>
#include <functional>

#include "schema/base/status.h"
#include "vm/text/json.h"
#include "vm/text/tokenizer/added_tokens.h"
#include "vm/text/tokenizer/frame.h"
#include "vm/text/tokenizer/stages.h"
#include "vm/text/tokenizer/vocabulary.h"

namespace hvm::text {
namespace {

// Only for looking keys up, which finds the first of two.
Value InFrontOf(const Value& front, const Value& back) {
  Dict entries = front.entries();
  entries.insert(entries.end(), back.entries().begin(), back.entries().end());
  return Value::Of(std::move(entries));
}

Value Overridden(const Value& file, const Value& overrides) {
  if (overrides["model"].is_absent()) return InFrontOf(overrides, file);
  const Dict model = {{Value::String("model"), InFrontOf(overrides["model"], file["model"])}};
  return InFrontOf(Value::Of(model), InFrontOf(overrides, file));
}

std::optional<int32_t> UnknownId(const Value& model, const Vocabulary& vocabulary) {
  if (model["unk_id"].is_absent()) return vocabulary.Find(model["unk_token"].text());
  return static_cast<int32_t>(model["unk_id"].integer());
}

}  // namespace

struct Tokenizer::Parts {
  Parts(const Settings& file, const Settings& overrides, std::string_view template_text)
      : vocabulary(file["model"]["vocab"]),
        normalize(LoadNormalizer(file["normalizer"])),
        added(file["added_tokens"], vocabulary, normalize, overrides, template_text),
        pre_tokenize(LoadPreTokenizer(file["pre_tokenizer"])),
        model(LoadSubwordModel(file["model"], vocabulary)),
        unknown(UnknownId(file["model"].value(), vocabulary)),
        fill_token(overrides["fill_token"].Text("")),
        frame(file["post_processor"], overrides, std::bind_front(&Parts::FindToken, this)),
        decoder(LoadDecoder(file["decoder"], Pieces::kCharacters)),
        byte_decoder(LoadDecoder(file["decoder"], Pieces::kBytes)) {}

  std::optional<int32_t> FindToken(std::string_view token) const {
    const AddedToken* found = added.Find(token);
    return found != nullptr ? found->id : vocabulary.Find(token);
  }

  // The texts are parts of `marks`, or trusted if that is null.
  absl::StatusOr<Encoding> Encode(std::initializer_list<std::string_view> texts,
                                  const MarkedText* marks, const EncodeOptions& options) const {
    if (options.max_length && options.enough != SIZE_MAX && frame.truncates_start()) {
      return Encode(texts, marks, {options.add_special_tokens, options.max_length});
    }
    std::vector<std::vector<int32_t>> ids;
    size_t partial = 0;
    // Truncation must know which text is longer, so one that is read in part has more tokens than
    // any that is read whole.
    const size_t enough = std::max(options.enough, options.max_length.value_or(0));
    for (std::string_view text : texts) {
      Collected tokens = {options.max_length ? enough + 1 : 0, enough};
      const absl::Status status = EncodeRaw(text, marks, tokens);
      if (!status.ok() && !absl::IsCancelled(status)) return status;
      partial += status.ok() ? 0 : 1;
      ids.push_back(std::move(tokens.ids));
    }
    // Which of two long texts is the longer decides which gets an odd token.
    if (partial == 2 && options.max_length) {
      return Encode(texts, marks, {options.add_special_tokens, options.max_length});
    }
    HVM_ASSIGN_OR_RETURN(Encoding encoding, frame.Apply(std::move(ids), options));
    encoding.is_partial = partial > 0;
    return encoding;
  }

  absl::Status EncodeRaw(std::string_view text, const MarkedText* marks, Collected& tokens) const {
    if (const size_t valid = ValidPrefix(text); valid < text.size()) {
      return vm::Invalid("the text is not UTF-8: byte ", valid, " is 0x", Hex(text[valid], 2));
    }
    return added.SplitRaw(text, marks, [&](AddedTokens::Segment segment) {
      if (segment.token != nullptr) return Append(*segment.token, tokens);
      MarkedText normal = marks != nullptr ? marks->Part(segment.text) : Trusted(segment.text);
      HVM_RETURN_IF_ERROR(normalize(normal));
      return EncodeNormal(normal, segment.text.data() == text.data(), tokens);
    });
  }

  absl::Status EncodeNormal(const MarkedText& text, bool starts_input, Collected& tokens) const {
    return added.SplitNormal(text, [&](AddedTokens::Segment segment) {
      if (segment.token != nullptr) return Append(*segment.token, tokens);
      const Word whole = {segment.text, starts_input && segment.text.data() == text.view().data()};
      const bool is_trusted = text.TrustOf(segment.text) == Trust::kTrusted;
      return pre_tokenize(whole, [&](Word word) {
        HVM_RETURN_IF_ERROR(is_trusted ? model(word.text, tokens)
                                       : EncodeAsText(word.text, tokens));
        return tokens.Proceed();
      });
    });
  }

  // The subword model's own vocabulary may hold a control token, as a Unigram's holds </s>. One
  // that it finds is spelled out a character at a time.
  absl::Status EncodeAsText(std::string_view word, Collected& tokens) const {
    std::vector<int32_t>& ids = tokens.ids;
    const auto start = std::ssize(ids);
    HVM_RETURN_IF_ERROR(model(word, tokens));
    const AddedToken* unknown_token = unknown ? added.Find(*unknown) : nullptr;
    const bool spells_unknown =
        unknown_token != nullptr && Search(word, unknown_token->content) != word.npos;
    const auto is_control = [&](int32_t id) {
      const AddedToken* token = added.Find(id);
      return token != nullptr && token->is_control && (id != unknown || spells_unknown);
    };
    const auto first = std::find_if(ids.begin() + start, ids.end(), is_control);
    const std::vector<int32_t> rest(first, ids.end());
    ids.erase(first, ids.end());
    for (const int32_t id : rest) {
      if (is_control(id)) {
        HVM_RETURN_IF_ERROR(SpellOut(*added.Find(id), tokens));
      } else {
        ids.push_back(id);
      }
    }
    return absl::OkStatus();
  }

  absl::Status SpellOut(const AddedToken& token, Collected& tokens) const {
    if (token.special && CountCharacters(token.content) == 1) {
      return vm::Invalid("a message holds ", Quoted(token.content),
                         ", which the tokenizer can only read as a special token; remove it");
    }
    for (std::string_view character : Characters(token.content)) {
      HVM_RETURN_IF_ERROR(model(character, tokens));
    }
    return tokens.Proceed();
  }

  absl::Status Append(const AddedToken& token, Collected& tokens) const {
    if (token.content == fill_token) {
      return absl::UnimplementedError(
          absl::StrCat("infilling by ", Quoted(fill_token),
                       " is not supported; write the prefix, suffix and middle tokens instead"));
    }
    tokens.ids.push_back(token.id);
    return tokens.Proceed();
  }

  // Empty for a token that decoding skips.
  std::string_view Spelling(int32_t id, const DecodeOptions& options) const {
    const AddedToken* token = added.Find(id);
    if (token == nullptr) {
      if (id < 0 || id >= vocabulary.tokens().size()) return {};
      // A vocabulary may list a special token a second time.
      token = added.Find(vocabulary.tokens()[id]);
      if (token == nullptr) return vocabulary.tokens()[id];
    }
    const bool is_skipped = token->special && options.skip_special_tokens &&
                            std::ranges::count(options.kept_tokens, id) == 0;
    return is_skipped ? std::string_view() : token->spelling;
  }

  std::string Decode(Decoder& state, std::span<const int32_t> ids, const DecodeOptions& options,
                     bool last) const {
    std::vector<std::string> tokens;
    for (const int32_t id : ids) {
      if (const std::string_view token = Spelling(id, options); !token.empty()) {
        tokens.emplace_back(token);
      }
    }
    state(tokens, last);
    std::string text;
    for (const std::string& piece : tokens) text += piece;
    return text;
  }

  Vocabulary vocabulary;
  Normalizer normalize;
  AddedTokens added;
  PreTokenizer pre_tokenize;
  SubwordModel model;
  std::optional<int32_t> unknown;  // What the model gives for text that it has no token for.
  std::string fill_token;
  Frame frame;
  // Only ever copied, so that they stay at the start of a sequence.
  Decoder decoder;
  Decoder byte_decoder;
};

Tokenizer::Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

absl::StatusOr<Tokenizer> Tokenizer::Load(std::string_view tokenizer_json,
                                          std::string_view overrides,
                                          std::string_view template_text) {
  if (tokenizer_json.starts_with("version https://git-lfs")) {
    return vm::Invalid("tokenizer.json is a Git LFS pointer: fetch the file with `git lfs pull`");
  }
  HVM_ASSIGN_OR_RETURN(const Value file, ParseJson(tokenizer_json, "tokenizer.json"));
  HVM_ASSIGN_OR_RETURN(const Value changes, ParseJson(overrides.empty() ? "{}" : overrides,
                                                      "the tokenizer's overrides"));
  absl::Status status;
  auto parts = std::make_shared<const Parts>(Settings(Overridden(file, changes), "", status),
                                             Settings(changes, "", status), template_text);
  if (!status.ok()) return vm::Prefixed("tokenizer.json", status);
  return Tokenizer(std::move(parts));
}

absl::StatusOr<Encoding> Tokenizer::Encode(const MarkedText& text,
                                           const EncodeOptions& options) const {
  return parts_->Encode({text.view()}, &text, options);
}

absl::StatusOr<Encoding> Tokenizer::Encode(std::string_view text,
                                           const EncodeOptions& options) const {
  return parts_->Encode({text}, nullptr, options);
}

absl::StatusOr<Encoding> Tokenizer::EncodePair(std::string_view first, std::string_view second,
                                               const EncodeOptions& options) const {
  return parts_->Encode({first, second}, nullptr, options);
}

std::string Tokenizer::Decode(std::span<const int32_t> ids, const DecodeOptions& options) const {
  Decoder decoder = parts_->decoder;
  return parts_->Decode(decoder, ids, options, /*last=*/true);
}

std::string Tokenizer::Bytes(int32_t id) const {
  Decoder decoder = parts_->byte_decoder;
  // Some decoders treat the first token of a text differently.
  std::vector<std::string> earlier = {"a"};
  decoder(earlier, /*last=*/false);
  return parts_->Decode(decoder, {&id, 1}, {.skip_special_tokens = false}, /*last=*/true);
}

std::optional<int32_t> Tokenizer::FindToken(std::string_view token) const {
  return parts_->FindToken(token);
}

bool Tokenizer::IsSpecial(int32_t id) const {
  return parts_->Spelling(id, {}) != parts_->Spelling(id, {.skip_special_tokens = false});
}

std::vector<int32_t> Tokenizer::SpecialTokensIn(std::string_view text) const {
  std::vector<int32_t> ids;
  for (const AddedToken& token : parts_->added.tokens()) {
    if (token.special && Search(text, token.content) != text.npos) ids.push_back(token.id);
  }
  return ids;
}

int32_t Tokenizer::vocabulary_size() const {
  return std::max<int32_t>(parts_->vocabulary.tokens().size(), parts_->added.end_id());
}

struct StreamDecoder::State {
  std::shared_ptr<const Tokenizer::Parts> parts;
  DecodeOptions options;
  Decoder decoder = parts->decoder;
};

StreamDecoder::StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options)
    : state_(std::make_unique<State>(State{std::move(tokenizer.parts_), options})) {}
StreamDecoder::StreamDecoder(StreamDecoder&&) noexcept = default;
StreamDecoder& StreamDecoder::operator=(StreamDecoder&&) noexcept = default;
StreamDecoder::~StreamDecoder() = default;

std::string StreamDecoder::Push(int32_t id) {
  return state_->parts->Decode(state_->decoder, {&id, 1}, state_->options, /*last=*/false);
}

std::string StreamDecoder::Finish() {
  return state_->parts->Decode(state_->decoder, {}, state_->options, /*last=*/true);
}

}  // namespace hvm::text
