// Writes the answer of /v1/responses.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "tools/server/conversation/generate.h"

namespace hvm::server {

// The response repeats `settings`.
std::unique_ptr<AnswerWriter> NewResponseWriter(const Inquiry& inquiry, JsonObject settings,
                                                std::set<std::string> free_form_tools);

}  // namespace hvm::server
