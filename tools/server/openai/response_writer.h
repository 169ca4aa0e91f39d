// Writes the answer of /v1/responses.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "tools/server/conversation/generate.h"

namespace hvm::server {

// How the client knows a tool.
struct OfferedTool {
  std::string name;
  std::string group;  // Its `namespace`, if it has one.
  bool is_free_form = false;
};
using OfferedTools = std::map<std::string, OfferedTool>;  // By the name that the model knows.

// The response repeats `settings`.
std::unique_ptr<AnswerWriter> NewResponseWriter(const Inquiry& inquiry, JsonObject settings,
                                                OfferedTools tools);

}  // namespace hvm::server
