// Writes the answer of /v1/chat/completions or /v1/completions.
#pragma once

#include <cstdint>
#include <memory>

#include "tools/server/conversation/generate.h"
#include "tools/server/openai/completion_style.h"

namespace hvm::server {

// An answer that does not stream is held whole. This refuses one that may well outgrow `max_bytes`,
// and the writer fails one that does.
std::unique_ptr<AnswerWriter> NewCompletionWriter(const CompletionStyle& style,
                                                  const Inquiry& inquiry, int64_t max_bytes);

}  // namespace hvm::server
