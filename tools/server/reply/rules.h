// What one request's replies may hold. Their reader and their constraint both follow it.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/server/reply/formats.h"
#include "tools/server/reply/tool.h"

namespace hvm::server {

struct ReplyRules {
  const ReasoningFormat* reasoning = &ThinkTags();
  const ToolFormat* format = nullptr;  // Set if there are tools.
  std::vector<Tool> tools;             // Those that may be called.
  bool must_call = false;
  bool may_call_several = true;
  std::optional<Rule> text;  // What a reply that is no call must match.
  bool is_constrained = false;

  // The strings of a JSON answer may spell a call.
  bool calls_only_begin() const {
    return text || format->only_begins_reply() || !format->text_header.empty();
  }

  // No grammar can be applied to a string with escapes. So the text for a tool with a grammar is
  // written bare between these two, and the reply ends with the second.
  std::pair<std::string, std::string> FrameOf(const Tool& tool) const {
    const std::string hole = "HVM_INPUT";
    const std::string call =
        WriteCall(*format, tool.name, Dump(JsonObject{{kFreeFormArgument, hole}}));
    const size_t at = call.rfind(hole);
    return {call.substr(0, at), call.substr(at + hole.size())};
  }
};

}  // namespace hvm::server
