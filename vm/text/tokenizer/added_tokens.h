// The tokens that are found in the text before the subword model sees it.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "vm/text/tokenizer/stages.h"
#include "vm/text/tokenizer/vocabulary.h"

namespace hvm::text {

struct AddedToken {
  int32_t id;
  std::string content;
  std::string spelling;  // The content, after the normaliser if the token is normalised.
  bool special;
  bool single_word;
  bool strip_left;
  bool strip_right;
  bool is_control = special;  // Then only trusted text may spell it.
};

class AddedTokens {
 public:
  // An added token, or the text between two.
  struct Segment {
    std::string_view text;
    const AddedToken* token = nullptr;
  };
  using Visitor = absl::FunctionRef<absl::Status(Segment)>;

  // `overrides` and `template_text` are those of Tokenizer::Load.
  AddedTokens(const Settings& settings, const Vocabulary& vocabulary, const Normalizer& normalize,
              const Settings& overrides, std::string_view template_text);
  AddedTokens(const AddedTokens&) = delete;

  // Some tokens are looked for in the text as given, and the others once it is normalised.
  // These stop at the first visit that fails. `text` is a part of `marks`, or trusted if that is
  // null.
  absl::Status SplitRaw(std::string_view text, const MarkedText* marks, Visitor visit) const {
    return Split(raw_, text, marks, visit);
  }
  absl::Status SplitNormal(const MarkedText& text, Visitor visit) const {
    return Split(normal_, text.view(), &text, visit);
  }

  const AddedToken* Find(int32_t id) const;
  const AddedToken* Find(std::string_view content) const;
  const std::deque<AddedToken>& tokens() const { return tokens_; }
  int32_t end_id() const { return end_id_; }

 private:
  void FindControlTokens(const Settings& listed, std::string_view template_text);
  absl::Status Split(const PrefixIndex& index, std::string_view text, const MarkedText* marks,
                     Visitor visit) const;

  std::deque<AddedToken> tokens_;  // The members below point into it.
  absl::flat_hash_map<int32_t, const AddedToken*> by_id_;
  absl::flat_hash_map<std::string_view, AddedToken*> by_content_;
  PrefixIndex raw_;
  PrefixIndex normal_;
  int32_t end_id_ = 0;
  bool splits_special_;  // Whether special tokens are text even where it is trusted.
};

}  // namespace hvm::text
