// The fields that chat completions and responses both have. The first nest in an object what the
// second have beside `type`, and these take either form.
#pragma once

#include <optional>

#include "tools/server/conversation/conversation.h"
#include "tools/server/json.h"

namespace hvm::server {

// Reads `tool_choice` and `parallel_tool_calls`.
ToolChoice ReadToolChoice(Fields& fields);

// Reads a `response_format` or a `text.format`. Empty for plain text.
std::optional<Rule> ReadTextFormat(const std::optional<Field>& given);

}  // namespace hvm::server
