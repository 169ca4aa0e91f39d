// Writes a conversation's messages for a chat template.
#pragma once

#include <string>
#include <vector>

#include "tools/server/conversation/chat_style.h"
#include "tools/server/conversation/conversation.h"

namespace hvm::server {

// Writes one or more as a JSON list. What the template would refuse, drop or misplace is put in a
// form that it writes.
std::string WriteHistory(std::vector<Message> messages, const ChatStyle& style);

// For a template that knows no tools. They go in the first of the user's messages, since not every
// template takes a system message, and since text that spells a control token stays text there.
void DescribeTools(const std::vector<Tool>& tools, std::vector<Message>& messages);

}  // namespace hvm::server
