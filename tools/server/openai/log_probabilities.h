// Writes a choice's `logprobs`. It keeps them as text, since a tree would take many times as much.
#pragma once

#include <string>

#include "hvm/hvm.hpp"
#include "tools/server/openai/completion_style.h"

namespace hvm::server {

class LogProbabilities {
 public:
  // About the size of what is written for a token, and again for each of its alternatives.
  static size_t EntryBytes(bool is_chat) { return is_chat ? 80 : 40; }

  // `style` must outlive it.
  explicit LogProbabilities(const CompletionStyle& style) : style_(style) {}

  void Add(const Token& token);
  size_t held_bytes() const;
  // The JSON of what has been added since the last call.
  std::string Take();

 private:
  void AddToChat(const Token& token);
  void AddToText(const Token& token);

  const CompletionStyle& style_;
  size_t characters_ = 0;  // In the text of the tokens so far.
  // The items of JSON lists. A chat has only the first.
  std::string tokens_;
  std::string values_;
  std::string alternatives_;
  std::string offsets_;
};

}  // namespace hvm::server
