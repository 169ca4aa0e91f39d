// Writes one of a completion's choices in OpenAI's format, in chunks or whole.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/server/conversation/generate.h"
#include "tools/server/json.h"
#include "tools/server/openai/completion_style.h"
#include "tools/server/openai/log_probabilities.h"

namespace hvm::server {

class Choice {
 public:
  // `style` must outlive it. Its text begins with `echo`.
  Choice(const CompletionStyle& style, size_t index, std::string echo);

  void Add(const Delta& delta);
  // A token may bring nothing that a client can see, such as the start of a character.
  bool has_news() const { return finish_ != Finish::kNotYet || held_bytes() > 0; }
  size_t held_bytes() const;

  // The JSON of what has been added since the last call: a chunk's choice, or the answer's.
  std::string Take();

 private:
  JsonObject TakeMessage();

  const CompletionStyle& style_;
  const size_t index_;
  Finish finish_ = Finish::kNotYet;
  bool has_begun_ = false;
  bool has_text_ = false;
  size_t calls_taken_ = 0;

  std::string reasoning_;
  std::string text_;
  std::vector<Part> calls_;
  size_t call_bytes_ = 0;
  std::string token_ids_;  // The items of a JSON list.
  LogProbabilities log_probabilities_;
};

}  // namespace hvm::server
