// The parts of a JSON Schema, and what their translation shares.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "vm/llm/constraint/regex.h"
#include "vm/text/value.h"

namespace hvm::vm::llm {

// A set of JSON's types. A number is an integer or a fraction.
enum JsonTypes : uint8_t {
  kJsonNull = 1,
  kJsonBoolean = 2,
  kJsonInteger = 4,
  kJsonFraction = 8,
  kJsonString = 16,
  kJsonArray = 32,
  kJsonObject = 64,
  kJsonNumber = kJsonInteger | kJsonFraction,
  kJsonAny = 127,
};

struct Subschema {
  const text::Value& operator[](std::string_view keyword) const { return (*value)[keyword]; }
  bool Has(std::string_view keyword) const { return !(*this)[keyword].is(text::Kind::kUndefined); }
  // The schema that is a keyword's value, or `inner` at `steps` below this one.
  Subschema At(std::string_view keyword) const { return Below((*this)[keyword], keyword); }
  Subschema Below(const text::Value& inner, std::string_view steps) const;

  const text::Value* value;
  std::string path;             // As in "#/properties/name".
  bool has_other_base = false;  // Whether an `$id` changes what its references mean.
};

// A value must be valid under all of them.
using Subschemas = std::vector<Subschema>;

// Keeps the first reason why a schema cannot be enforced.
class Objections {
 public:
  // Unless `is_strict`, only a limit is a reason, and a keyword that is refused is left out.
  explicit Objections(bool is_strict) : is_strict_(is_strict) {}

  const absl::Status& status() const { return status_; }
  void Refuse(const Subschema& where, std::string_view keyword, std::string_view why);
  // Returns whether there is still no objection.
  bool Limit(int64_t count, int64_t most, std::string_view what);

 private:
  bool is_strict_;
  absl::Status status_;
};

// Refuses the keywords that are malformed or never enforced. Returns whether any other than a
// reference or a combination constrains the value.
bool CheckKeywords(const Subschema& schema, Objections& objections);
// The types that the subschemas allow, and those that they have keywords for.
int AllowedTypes(const Subschemas& all);
int DescribedTypes(const Subschemas& all);
int TypeOf(const text::Value& value);

// The tightest of a pair of keywords such as minItems and maxItems.
Count CountOf(const Subschemas& all, std::string_view min, std::string_view max);

// An undefined member is left out.
text::Value JsonObject(std::initializer_list<std::pair<std::string_view, text::Value>> members);
// The schema that no value is valid under.
inline text::Value NoValue() { return text::Value::Bool(false); }
inline bool IsNoValue(const text::Value& schema) {
  return schema.is(text::Kind::kBool) && !schema.truth();
}

}  // namespace hvm::vm::llm
