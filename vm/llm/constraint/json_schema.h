// Rewrites a JSON Schema with only those keywords that XGrammar enforces. Left alone, it would
// ignore many: whatever stands beside `$ref`, `enum` or `anyOf`, a second `allOf`, a required name
// that is not among the properties, the length of a pattern, and all that it does not know.
#pragma once

#include "absl/status/statusor.h"
#include "vm/llm/constraint/scalar_schemas.h"
#include "vm/text/value.h"

namespace hvm::vm::llm {

struct SchemaOptions {
  // Otherwise, a keyword that cannot be enforced is left out, as are the lengths of strings and
  // whatever no value could meet.
  bool is_strict = true;
  bool sorts_keys = false;  // At every depth, as Jinja's `dictsort` does.
  // The values at fewer levels than this, of which the root's is 0, have no quotes or escapes.
  int levels_in_tags = 0;
  Enclosure tags = Enclosure::kTags;
};

// Whatever is generated under the result is valid under `schema`. An error names the keyword.
absl::StatusOr<text::Value> EnforceableSchema(const text::Value& schema,
                                              const SchemaOptions& options,
                                              Translation& translation);

}  // namespace hvm::vm::llm
