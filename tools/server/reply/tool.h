// A tool that a request offers, and what its schema says of each argument.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "tools/server/json.h"

namespace hvm::server {

// To the model, a free-form tool is a function with one string for its argument, of this name.
inline constexpr const char* kFreeFormArgument = "input";

// A schema, or a grammar in Lark's syntax, or a regular expression.
struct Rule {
  enum class Kind : uint8_t { kSchema, kLark, kRegex };

  std::string text;
  std::string field;  // Where the request has it.
  Kind kind = Kind::kSchema;
};

// One of the `properties` of a tool's schema.
struct Parameter {
  std::string name;
  std::string schema;  // With the definitions that it refers to.
  bool is_required = false;
  std::set<std::string> types;       // JSON Schema's names. Empty if it may be anything.
  std::vector<std::string> choices;  // The only strings that it may be, if the schema lists them.
  bool limits_strings = false;       // By a pattern, a format or a length, at any depth.
  bool has_odd_keys = false;         // Any, at any depth, that needs quotes.

  bool admits(const std::string& type) const { return types.empty() || types.contains(type); }
  bool is_string_or_null() const {
    return types.contains("string") && types.size() == 1 + types.count("null");
  }
  // Whether a constraint can let it be written with no quotes and escapes.
  bool is_plain_string() const { return is_string_or_null() && !limits_strings; }
};

struct Parameters {
  std::vector<Parameter> list;
  bool says_all = false;  // The schema asks nothing more than the list does, and no name is odd.
};

struct Tool {
  std::string name;
  std::string function;  // For the model: the JSON of its name, description and parameters.
  Rule arguments;        // Only a free-form tool has any but a schema, and that is of its text.
  bool is_strict = false;
  Parameters parameters;  // Read only for a format that has a notation of its own.

  bool has_grammar() const { return arguments.kind != Rule::Kind::kSchema; }
};

// What a `$ref` refers to. Null unless that is one of the root's definitions.
const Json* Definition(const Json& root, const Json& reference);

// As JSON Schema names the type of this JSON. An integer is a "number".
std::string TypeOf(const std::string& json);

// Takes any JSON: what is not understood says nothing. Each parameter's copy of the definitions is
// taken from `bytes_left`, and the request is refused when that runs out. Unless `is_strict`, a
// length is no limit.
Parameters ReadParameters(const Rule& schema, size_t& bytes_left, bool is_strict = true);

}  // namespace hvm::server
