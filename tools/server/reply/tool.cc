#include "tools/server/reply/tool.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "absl/strings/match.h"

namespace hvm::server {
namespace {

constexpr std::array kDefinitionKeys = {"$defs", "definitions"};

const Json* MemberOf(const Json& value, std::string_view key) {
  return value.is_object() ? value.get_object().if_contains(key) : nullptr;
}

std::string TextOf(const Json& value) { return value.is_string() ? Field(value, "").String() : ""; }

// Its items if it is a list, and otherwise itself.
std::vector<const Json*> Each(const Json* value) {
  if (value == nullptr) return {};
  if (!value->is_array()) return {value};
  std::vector<const Json*> items;
  for (const Json& item : value->get_array()) items.push_back(&item);
  return items;
}

// Whether the key could be taken for a part of a notation.
bool IsOddKey(std::string_view key) {
  return key.empty() || key.find_first_of(" \t\r\n,:=()[]{}\"'<>") != key.npos;
}

// Follows a parameter's schema through its references.
class SchemaWalk {
 public:
  SchemaWalk(const Json& root, bool is_strict, Parameter& parameter)
      : root_(root), is_strict_(is_strict), parameter_(parameter) {}

  // Returns whether every reference was to a definition.
  bool Run(const Json& schema) {
    AddAlternative(schema);
    if (may_be_anything_) parameter_.types.clear();
    if (may_be_any_string_) parameter_.choices.clear();
    return FindLimits(schema);
  }

 private:
  static constexpr int kMaxAlternatives = 256;  // References may form a cycle.

  void AddAlternative(const Json& schema) {
    std::vector<const Json*> values = Each(MemberOf(schema, "enum"));
    if (const Json* value = MemberOf(schema, "const")) values = {value};
    std::set<std::string> types;
    for (const Json* type : Each(MemberOf(schema, "type"))) {
      types.insert(TextOf(*type) == "integer" ? "number" : TextOf(*type));
    }
    for (const Json* value : values) {
      const std::string type = TypeOf(Dump(*value));
      if (!types.empty() && !types.contains(type)) continue;
      parameter_.types.insert(type);
      if (value->is_string()) parameter_.choices.push_back(TextOf(*value));
    }
    if (!values.empty()) return;

    std::vector<const Json*> others;
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      std::ranges::copy(Each(MemberOf(schema, key)), std::back_inserter(others));
    }
    if (const Json* reference = MemberOf(schema, "$ref")) others = {Definition(root_, *reference)};
    parameter_.types.insert(types.begin(), types.end());
    may_be_any_string_ |= types.contains("string");
    if (!types.empty()) {
      parameter_.limits_strings |= !others.empty();
      return;
    }
    may_be_anything_ |= others.empty();
    for (const Json* other : others) {
      if (other == nullptr || ++alternatives_ > kMaxAlternatives) {
        may_be_anything_ = true;
      } else {
        AddAlternative(*other);
      }
    }
  }

  bool FindLimits(const Json& schema) {
    bool is_followed = true;
    std::set<const Json*> seen;
    for (std::vector<const Json*> stack = {&schema}; !stack.empty();) {
      const Json& value = *stack.back();
      stack.pop_back();
      if (!value.is_structured() || !seen.insert(&value).second) continue;
      if (value.is_array()) {
        std::ranges::copy(Each(&value), std::back_inserter(stack));
        continue;
      }
      for (const auto& member : value.get_object()) stack.push_back(&member.value());
      NoteLimits(value);
      if (const Json* reference = MemberOf(value, "$ref")) {
        const Json* target = Definition(root_, *reference);
        is_followed &= target != nullptr;
        if (target) stack.push_back(target);
      }
    }
    return is_followed;
  }

  void NoteLimits(const Json& schema) {
    const auto has = [&](const char* key) { return MemberOf(schema, key) != nullptr; };
    parameter_.limits_strings |= has("pattern") || has("format") || has("not") || has("allOf") ||
                                 has("if") ||
                                 (is_strict_ && (has("minLength") || has("maxLength")));
    const Json* names = MemberOf(schema, "propertyNames");
    parameter_.has_odd_keys |=
        has("patternProperties") || (names != nullptr && *names != JsonObject{{"type", "string"}});
    for (const auto& member : schema.get_object()) {
      parameter_.has_odd_keys |= IsOddKey(member.key());
    }
    for (const Json* name : Each(MemberOf(schema, "required"))) {
      parameter_.has_odd_keys |= name->is_string() && IsOddKey(TextOf(*name));
    }
  }

  const Json& root_;
  const bool is_strict_;
  Parameter& parameter_;
  int alternatives_ = 0;
  bool may_be_anything_ = false;
  bool may_be_any_string_ = false;
};

bool IsListKeyword(const std::string& key) {
  static const std::set<std::string> kKeywords = {
      "type",    "properties",  "required", "additionalProperties",
      "$defs",   "definitions", "title",    "description",
      "$schema", "examples",    "default"};
  return kKeywords.contains(key);
}

}  // namespace

const Json* Definition(const Json& root, const Json& reference) {
  const std::string path = TextOf(reference);
  for (const char* key : kDefinitionKeys) {
    const std::string start = absl::StrCat("#/", key, "/");
    const Json* definitions = MemberOf(root, key);
    if (definitions && path.starts_with(start)) {
      return MemberOf(*definitions, path.substr(start.size()));
    }
  }
  return nullptr;
}

std::string TypeOf(const std::string& json) {
  static const std::map<char, const char*> kTypes = {{'"', "string"},  {'{', "object"},
                                                     {'[', "array"},   {'n', "null"},
                                                     {'t', "boolean"}, {'f', "boolean"}};
  const auto found = kTypes.find(json.front());
  return found == kTypes.end() ? "number" : found->second;
}

Parameters ReadParameters(const Rule& schema, size_t& bytes_left, bool is_strict) {
  const Json root = ParseJson(schema.text);
  const Json* listed = MemberOf(root, "properties");
  if (listed == nullptr || !listed->is_object()) return {};
  Fields fields(Field(root, schema.field, schema.text));
  Fields properties(fields.Get("properties"));
  std::set<std::string> required;
  for (const Json* name : Each(MemberOf(root, "required"))) required.insert(TextOf(*name));

  const Json* others = MemberOf(root, "additionalProperties");
  Parameters parameters = {.says_all = std::ranges::all_of(fields.keys(), IsListKeyword) &&
                                       (others == nullptr || *others == false)};
  for (const std::string& name : properties.keys()) {
    const std::optional<Field> given = properties.Find(name);
    if (!given) continue;
    Parameter parameter = {name, given->Verbatim(), required.erase(name) > 0};
    const bool refers =
        given->json().is_object() && absl::StrContains(parameter.schema, R"("$ref")");
    for (const char* key : kDefinitionKeys) {
      const std::optional<Field> definitions = fields.Find(key);
      if (!definitions || !refers) continue;
      parameter.schema = WithMember(parameter.schema, key, definitions->Verbatim());
    }
    if (parameter.schema.size() > bytes_left) {
      throw BadField(schema.field, "is too large, with the other tools' schemas; offer fewer");
    }
    bytes_left -= parameter.schema.size();
    parameters.says_all &=
        SchemaWalk(root, is_strict, parameter).Run(given->json()) && !IsOddKey(name);
    parameters.list.push_back(std::move(parameter));
  }
  parameters.says_all &= required.empty();
  return parameters;
}

}  // namespace hvm::server
