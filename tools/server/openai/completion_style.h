// What a request for /v1/chat/completions or /v1/completions wants its answer to hold.
#pragma once

#include "tools/server/catalog.h"

namespace hvm::server {

struct CompletionStyle {
  const ServedModel* model = nullptr;
  bool is_chat = false;
  bool may_call = false;
  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;  // The prompt's text, where its tokens do not come from the library.
  bool gives_log_probabilities = false;
  bool gives_token_ids = false;
};

}  // namespace hvm::server
