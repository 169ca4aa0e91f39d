// Reads a request for /v1/chat/completions or /v1/completions.
#pragma once

#include <optional>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/catalog.h"
#include "tools/server/conversation/tool_calls.h"
#include "tools/server/json.h"

namespace hvm::server {

struct CompletionRequest {
  ServedModel* model = nullptr;
  bool is_chat = false;
  std::vector<Request> prompts;
  int choices = 1;  // For each prompt.

  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;
  bool gives_log_probabilities = false;
  bool gives_token_ids = false;
  std::optional<ToolCallParser> tool_calls;  // Each choice takes a copy.
};

// These refuse any field that they cannot honour.
CompletionRequest ReadChatRequest(Fields& fields, ServedModel& model);
CompletionRequest ReadTextRequest(Fields& fields, ServedModel& model);

}  // namespace hvm::server
