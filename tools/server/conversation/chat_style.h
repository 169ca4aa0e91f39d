// What a model's chat template makes of a conversation, as sample conversations show.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/reply/formats.h"

namespace hvm::server {

struct ChatStyle {
  const ReasoningFormat* reasoning = &ThinkTags();
  // Null if the template does not show the model its tools, or has a format that is not known.
  const ToolFormat* calls = nullptr;

  // What it writes out. A template may refuse the rest, or may drop it with no error.
  bool writes_system = false;
  bool writes_later_system = false;  // As well as one that is the first message.
  bool writes_repeated_roles = false;
  bool writes_empty_replies = false;
  bool writes_calls = false;
  bool writes_several_calls = false;  // In one message.
  bool writes_any_id = false;
  bool writes_text_and_reasoning = false;  // Both, beside a call.
  bool writes_user_after_result = false;
  bool writes_bare_tools = false;   // With no description or parameters.
  bool writes_definitions = false;  // A schema's `$defs`.
  // It takes the text beside a call for the answer, and ends the model's turn there.
  bool puts_text_after_results = false;

  const ToolFormat& tool_format() const { return calls ? *calls : DescribedToolFormat(); }
};

ChatStyle FindChatStyle(const Generator& generator);

// The end of `text` from the last marker that opens reasoning, unless that is closed. Else empty.
std::string_view OpenReasoning(const ReasoningFormat& format, std::string_view text);

// Whether the chat template has left `prompt`, the tokens of `chat`, inside the model's reasoning.
bool OpensReasoning(const Generator& generator, const ReasoningFormat& format, const Request& chat,
                    const std::vector<int32_t>& prompt);

// If it has, the constraint of `chat` begins after the rest of that reasoning.
void ConstrainAfterOpenReasoning(const Generator& generator, const ReasoningFormat& format,
                                 Request& chat);

}  // namespace hvm::server
