// Splits a model's reply, as it streams, into its reasoning, its text and its calls of tools.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/conversation/part.h"
#include "tools/server/conversation/tool_calls.h"

namespace hvm::server {

// The end of `text` from its last <think> on, if no </think> follows that. Otherwise empty.
std::string_view OpenReasoning(std::string_view text);

// Whether the chat template has left `prompt`, the tokens of `chat`, inside the model's reasoning.
bool OpensReasoning(const Generator& generator, const Request& chat,
                    const std::vector<int32_t>& prompt);

// The reasoning is what a reply begins with, between <think> and </think>. The tags, the white
// space inside them and the line feeds after them are dropped. Nothing in the reasoning is a call.
// The result does not depend on how the text is cut into pieces.
class ReplyParser {
 public:
  // With `is_reasoning`, the prompt has the opening tag.
  ReplyParser(bool is_reasoning, std::optional<ToolCallParser> calls)
      : stage_(is_reasoning ? Stage::kReasoning : Stage::kStart), calls_(std::move(calls)) {}

  std::vector<Part> Push(std::string_view text, bool is_last);
  bool is_reasoning() const { return stage_ == Stage::kReasoning; }
  // As ToolCallParser's.
  bool has_stopped() const { return calls_ && calls_->has_stopped(); }

 private:
  enum class Stage : uint8_t { kStart, kReasoning, kAfterReasoning, kAnswer };

  void TakeStart(bool is_last);
  void TakeReasoning(std::vector<Part>& parts, bool is_last);

  Stage stage_;
  std::optional<ToolCallParser> calls_;
  std::string held_;
  bool has_reasoned_ = false;
};

}  // namespace hvm::server
