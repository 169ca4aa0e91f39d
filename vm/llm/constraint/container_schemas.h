// The schemas of arrays and objects, in forms that XGrammar enforces. Each function gives NoValue
// only if nothing is valid.
#pragma once

#include <deque>

#include "absl/functional/function_ref.h"
#include "vm/llm/constraint/scalar_schemas.h"

namespace hvm::vm::llm {

struct Container {
  const Subschemas& all;
  // Rewrites the schemas of one item, property or name.
  absl::FunctionRef<text::Value(const Subschemas&)> rewrite;
  Enclosure enclosure;  // Of those.
  Translation& translation;
  Objections& objections;
  std::deque<text::Value>& kept;  // Schemas that are made here, whose addresses must stay theirs.
  bool is_probe;                  // Whether only NoValue matters of the result.
  bool is_lax;                    // Whether a value that nothing could be may be anything.
  bool sorts_keys;
};

text::Value ArraySchema(const Container& array);
// An object that lists `properties` has no others, unless `additionalProperties` asks for them.
text::Value ObjectSchema(const Container& object);

}  // namespace hvm::vm::llm
