// Turns OpenAI's messages and tools into what chat templates were written for.
#pragma once

#include <set>
#include <string>

#include "tools/server/json.h"

namespace hvm::server {

// Returns JSON in which content is one string, `developer` is `system`, a call's arguments are
// parsed, and members that are null are left out.
std::string ReadMessages(const Field& messages);

// Checks the tools, and returns their names.
std::set<std::string> ReadToolNames(const Field& tools);

}  // namespace hvm::server
