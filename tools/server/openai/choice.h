// Writes one of a completion's choices in OpenAI's format, in chunks or whole.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/json.h"
#include "tools/server/openai/completion_request.h"

namespace hvm::server {

class Choice {
 public:
  // `request` must outlive it.
  Choice(const CompletionRequest& request, int index, const Request& prompt);

  // `finish` is the generation's, after this token.
  void Add(const Token& token, hvm_finish finish);
  bool is_finished() const { return finish_reason_ != nullptr; }
  // A token may bring nothing that a client can see, such as the start of a character.
  bool has_news() const;

  // What has been added since the last call: a chunk's choice or, unstreamed, the answer's.
  Json Take();

 private:
  void AddLogProbabilities(const Token& token);
  Json TakeMessage();

  const CompletionRequest& request_;
  const int index_;
  std::optional<ToolCallParser> parser_;
  const char* finish_reason_ = nullptr;
  bool has_begun_ = false;
  size_t calls_taken_ = 0;
  size_t characters_ = 0;  // In the text of the tokens so far.

  std::string text_;
  std::vector<ToolCall> calls_;
  std::vector<int32_t> token_ids_;
  Json log_probabilities_;
};

}  // namespace hvm::server
