// Text to token ids and back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "vm/text/marked_text.h"

namespace hvm::text {

struct EncodeOptions {
  // Whether to add the tokenizer's own frame, such as BOS or [CLS] and [SEP]. Turn it off for text
  // from a chat template, which writes these itself.
  bool add_special_tokens = true;
  // Drops tokens from the longer text until the result, frame included, is this short.
  std::optional<size_t> max_length;
  // The end of a text that is seen to have more tokens than this may be left unread. What
  // `max_length` keeps is the same either way.
  size_t enough = SIZE_MAX;
};

struct Encoding {
  std::vector<int32_t> ids;
  std::vector<int32_t> type_ids;  // One for each id.
  size_t dropped = 0;             // The tokens that `max_length` removed.
  // There are more than `enough`, and some are neither in `ids` nor counted as dropped.
  bool is_partial = false;
};

struct DecodeOptions {
  bool skip_special_tokens = true;
  std::vector<int32_t> kept_tokens;  // Special tokens that are not skipped even so.
};

// Turns text into token ids and back as a tokenizer.json describes. The file's own truncation and
// padding are not applied. Immutable, so any number of threads may use one; copies share it.
class Tokenizer {
 public:
  // Refuses by name any component that is not implemented. `overrides` is empty, or the asset that
  // schema/language_model.h describes. The added tokens that `template_text` uses as markers are
  // control tokens, as the special ones are.
  static absl::StatusOr<Tokenizer> Load(std::string_view tokenizer_json,
                                        std::string_view overrides = "",
                                        std::string_view template_text = "");

  // These refuse text that is not UTF-8. A control token is found only where all of its spelling is
  // trusted, as text without marks is.
  absl::StatusOr<Encoding> Encode(const MarkedText& text, const EncodeOptions& options) const;
  absl::StatusOr<Encoding> Encode(std::string_view text, const EncodeOptions& options = {}) const;
  absl::StatusOr<Encoding> EncodePair(std::string_view first, std::string_view second,
                                      const EncodeOptions& options = {}) const;

  // Gives valid UTF-8, with U+FFFD for bytes that form no character. Skips ids that have no token,
  // since a model's embedding table is often padded beyond its vocabulary.
  std::string Decode(std::span<const int32_t> ids, const DecodeOptions& options = {}) const;

  // What a token adds in the middle of a text, which may be part of a character.
  std::string Bytes(int32_t id) const;

  // The id of a token as tokenizer.json spells it, added tokens included.
  std::optional<int32_t> FindToken(std::string_view token) const;

  // Whether decoding skips it by default.
  bool IsSpecial(int32_t id) const;
  // The special tokens whose spelling is a part of `text`.
  std::vector<int32_t> SpecialTokensIn(std::string_view text) const;

  // One more than the highest id.
  int32_t vocabulary_size() const;

 private:
  friend class StreamDecoder;
  struct Parts;

  explicit Tokenizer(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

// Decodes one sequence a token at a time. Each piece is whole characters, and the pieces, with
// that of Finish, concatenate to what Tokenizer::Decode gives for the same ids.
class StreamDecoder {
 public:
  explicit StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options = {});
  StreamDecoder(StreamDecoder&&) noexcept;
  StreamDecoder& operator=(StreamDecoder&&) noexcept;
  ~StreamDecoder();

  // The text that this token settles, which may be none.
  std::string Push(int32_t id);

  // What was held back. Call it once, last.
  std::string Finish();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace hvm::text
