// A tool's schema for a chat template that knows only its plainest keywords.
#pragma once

#include <string>

#include "tools/server/json.h"

namespace hvm::server {

// Such a template shows a `$ref`, or an `anyOf` with null, as a value of any type. So the first
// becomes what it refers to, and the second `nullable`. A reference stays if it is recursive, or
// once the copies have used up `bytes_left`. The result is only for the model to read.
std::string FlatSchema(const Field& schema, size_t& bytes_left);

}  // namespace hvm::server
