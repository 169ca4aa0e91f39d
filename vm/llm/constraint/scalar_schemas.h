// The schemas of numbers, strings and listed values, in forms that XGrammar enforces. Each function
// takes all that constrains one value, and gives NoValue only if nothing is valid.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vm/llm/constraint/subschema.h"

namespace hvm::vm::llm {

// XGrammar cannot be told in a schema how to spell a string. So the schema has a constant, and the
// engine puts a GBNF expression in that constant's place.
struct Holes {
  text::Value Add(Gbnf gbnf);

  std::string marker;  // The constant is this, the expression's index, and this again.
  std::vector<Gbnf> expressions;
};

// What all the schemas of one constraint share.
struct Translation {
  static constexpr int64_t kMaxStates = 100'000;

  // Returns whether there is still no objection.
  bool AddStates(int64_t count, Objections& objections);

  Holes holes;
  // About those that XGrammar will make for the keywords whose grammar is much larger than they
  // are.
  int64_t states = 0;
  int64_t visits = 0;  // Of subschemas.
};

// `types` is kJsonInteger or kJsonNumber.
text::Value NumberSchema(const Subschemas& all, int types, Translation& translation,
                         Objections& objections);
// `length` is what `all` allow, and is not empty.
text::Value StringSchema(const Subschemas& all, const Count& length, Enclosure enclosure,
                         Translation& translation, Objections& objections);
// Empty unless there is an `enum` or a `const`.
std::optional<text::List> ListedValues(const Subschemas& all, Objections& objections);

}  // namespace hvm::vm::llm
