// The stages of a tokenizer, in the order that text meets them, each loaded from its entry in
// tokenizer.json. A stage may be called only if loading left no error in the settings.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "vm/text/marked_text.h"
#include "vm/text/tokenizer/settings.h"

namespace hvm::text {

class Vocabulary;

using Normalizer = std::function<absl::Status(MarkedText& text)>;
Normalizer LoadNormalizer(const Settings& settings);

struct Word {
  std::string_view text;  // Never empty.
  bool starts_input;
};
using WordVisitor = absl::FunctionRef<absl::Status(Word)>;

// Splits and respells a word, and visits the results until a visit fails. No token spans two.
using PreTokenizer = std::function<absl::Status(Word word, WordVisitor visit)>;
PreTokenizer LoadPreTokenizer(const Settings& settings);

// The tokens of a text so far.
struct Collected {
  // Fails with kCancelled, which is no error, once the rest of the text may be left unread.
  // `ahead` is a lower bound on the tokens of that rest.
  absl::Status Proceed(size_t ahead = 0) const {
    const bool stops = ids.size() >= needed && ids.size() + ahead > enough;
    return stops ? absl::CancelledError() : absl::OkStatus();
  }

  size_t needed;
  size_t enough;
  std::vector<int32_t> ids;
};

// Appends a word's tokens. `vocabulary` must outlive it.
using SubwordModel = std::function<absl::Status(std::string_view word, Collected& tokens)>;
SubwordModel LoadSubwordModel(const Settings& settings, const Vocabulary& vocabulary);

// Rewrites a sequence's next tokens into pieces of its text, and holds back what later tokens may
// change until `last`. It has state, so each sequence takes a copy.
using Decoder = std::function<void(std::vector<std::string>& tokens, bool last)>;
// kBytes lets parts of characters through as they are, and so holds nothing back.
enum class Pieces : bool { kCharacters, kBytes };
Decoder LoadDecoder(const Settings& settings, Pieces pieces);

}  // namespace hvm::text
