// Runs a template.
#pragma once

#include "absl/status/statusor.h"
#include "vm/text/jinja/syntax.h"

namespace hvm::text::jinja {

// Bounds its recursion, its steps and the size of every value, since templates are downloaded.
absl::StatusOr<MarkedText> Render(const Node& root, Dict variables);

}  // namespace hvm::text::jinja
