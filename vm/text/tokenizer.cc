#include "vm/text/tokenizer.h"

#include "schema/base/status.h"
#include "vm/text/json.h"
#include "vm/text/tokenizer/added_tokens.h"
#include "vm/text/tokenizer/frame.h"
#include "vm/text/tokenizer/stages.h"
#include "vm/text/tokenizer/vocabulary.h"

namespace hvm::text {

struct Tokenizer::Parts {
  explicit Parts(const Settings& file)
      : vocabulary(file["model"]["vocab"]),
        normalize(LoadNormalizer(file["normalizer"])),
        added(file["added_tokens"], vocabulary, normalize),
        pre_tokenize(LoadPreTokenizer(file["pre_tokenizer"])),
        model(LoadSubwordModel(file["model"], vocabulary)),
        frame(file["post_processor"]),
        decoder(LoadDecoder(file["decoder"], Pieces::kCharacters)),
        byte_decoder(LoadDecoder(file["decoder"], Pieces::kBytes)) {}

  absl::StatusOr<Encoding> Encode(std::initializer_list<std::string_view> texts,
                                  const EncodeOptions& options) const {
    std::vector<std::vector<int32_t>> ids;
    size_t partial = 0;
    // Truncation must know which text is longer, so one that is read in part has more tokens than
    // any that is read whole.
    const size_t enough = std::max(options.enough, options.max_length.value_or(0));
    for (std::string_view text : texts) {
      Collected tokens = {options.max_length ? enough + 1 : 0, enough};
      const absl::Status status = EncodeRaw(text, tokens);
      if (!status.ok() && !absl::IsCancelled(status)) return status;
      partial += status.ok() ? 0 : 1;
      ids.push_back(std::move(tokens.ids));
    }
    // Which of two long texts is the longer decides which gets an odd token.
    if (partial == 2 && options.max_length) {
      return Encode(texts, {options.add_special_tokens, options.max_length});
    }
    HVM_ASSIGN_OR_RETURN(Encoding encoding, frame.Apply(std::move(ids), options));
    encoding.is_partial = partial > 0;
    return encoding;
  }

  absl::Status EncodeRaw(std::string_view text, Collected& tokens) const {
    if (const size_t valid = ValidPrefix(text); valid < text.size()) {
      return vm::Invalid("the text is not UTF-8: byte ", valid, " is 0x", Hex(text[valid], 2));
    }
    return added.SplitRaw(text, [&](AddedTokens::Segment segment) {
      if (segment.token != nullptr) return Append(*segment.token, tokens);
      std::string normal(segment.text);
      HVM_RETURN_IF_ERROR(normalize(normal));
      return EncodeNormal(normal, segment.text.data() == text.data(), tokens);
    });
  }

  absl::Status EncodeNormal(std::string_view text, bool starts_input, Collected& tokens) const {
    return added.SplitNormal(text, [&](AddedTokens::Segment segment) {
      if (segment.token != nullptr) return Append(*segment.token, tokens);
      const Word whole = {segment.text, starts_input && segment.text.data() == text.data()};
      return pre_tokenize(whole, [&](Word word) {
        HVM_RETURN_IF_ERROR(model(word.text, tokens));
        return tokens.Proceed();
      });
    });
  }

  static absl::Status Append(const AddedToken& token, Collected& tokens) {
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
    if (token->special && options.skip_special_tokens) return {};
    return token->spelling;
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
  Frame frame;
  // Only ever copied, so that they stay at the start of a sequence.
  Decoder decoder;
  Decoder byte_decoder;
};

Tokenizer::Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

absl::StatusOr<Tokenizer> Tokenizer::Load(std::string_view tokenizer_json) {
  if (tokenizer_json.starts_with("version https://git-lfs")) {
    return vm::Invalid("tokenizer.json is a Git LFS pointer: fetch the file with `git lfs pull`");
  }
  const absl::StatusOr<Value> file = ParseJson(tokenizer_json);
  absl::Status status = file.status();
  if (status.ok()) {
    auto parts = std::make_shared<const Parts>(Settings(*file, "", status));
    if (status.ok()) return Tokenizer(std::move(parts));
  }
  return vm::Prefixed("tokenizer.json", status);
}

absl::StatusOr<Encoding> Tokenizer::Encode(std::string_view text,
                                           const EncodeOptions& options) const {
  return parts_->Encode({text}, options);
}

absl::StatusOr<Encoding> Tokenizer::EncodePair(std::string_view first, std::string_view second,
                                               const EncodeOptions& options) const {
  return parts_->Encode({first, second}, options);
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
  const AddedToken* added = parts_->added.Find(token);
  return added != nullptr ? added->id : parts_->vocabulary.Find(token);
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
