// Reads the conversation of a request for /v1/chat/completions.
#pragma once

#include "tools/server/conversation/conversation.h"
#include "tools/server/json.h"

namespace hvm::server {

// Reads the messages, the tools, the format of the reply, and the fields that go to the template.
Conversation ReadChat(Fields& fields);

}  // namespace hvm::server
