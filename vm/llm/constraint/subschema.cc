#include "vm/llm/constraint/subschema.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "vm/errors.h"

namespace hvm::vm::llm {
namespace {

using text::Value;

int TypesNamed(const Value& names) {
  static constexpr auto kNames = std::to_array<std::pair<std::string_view, int>>({
      {"null", kJsonNull},
      {"boolean", kJsonBoolean},
      {"integer", kJsonInteger},
      {"number", kJsonNumber},
      {"string", kJsonString},
      {"array", kJsonArray},
      {"object", kJsonObject},
  });
  int types = 0;
  for (const Value& name : names.is(text::Kind::kList) ? names.items() : text::List{names}) {
    const auto* found =
        std::ranges::find(kNames, name.text(), &decltype(kNames)::value_type::first);
    if (found == kNames.end()) return 0;
    types |= found->second;
  }
  return types;
}

struct KeywordForm {
  const char* text;  // Null if the keyword is never enforced.
  bool (*holds)(const Value&);
};

template <int kTypes>
bool IsOfType(const Value& value) {
  return (TypeOf(value) & kTypes) != 0;
}

struct SchemaKeyword {
  std::string_view name;
  KeywordForm form;
  int describes = 0;  // The types that it applies to, unless it applies to all.
  bool combines = false;
};

constexpr auto kSchemaKeywords = [] {
  using Form = KeywordForm;
  constexpr Form kAnything = {"", IsOfType<kJsonAny>};
  constexpr Form kSchema = {"a schema", IsOfType<kJsonObject | kJsonBoolean>};
  constexpr Form kList = {"an array", IsOfType<kJsonArray>};
  constexpr Form kMap = {"an object", IsOfType<kJsonObject>};
  constexpr Form kText = {"a string", IsOfType<kJsonString>};
  constexpr Form kNumber = {"a number", IsOfType<kJsonNumber>};
  constexpr Form kBound = {"a number", IsOfType<kJsonNumber | kJsonBoolean>};
  constexpr Form kItems = {"a schema", IsOfType<kJsonObject | kJsonBoolean | kJsonArray>};
  constexpr Form kCount = {"a whole number, 0 or more", [](const Value& value) {
                             return TypeOf(value) == kJsonInteger && value.number() >= 0;
                           }};
  constexpr Form kNames = {"an array of strings", [](const Value& value) {
                             return TypeOf(value) == kJsonArray &&
                                    std::ranges::all_of(value.items(), IsOfType<kJsonString>);
                           }};
  constexpr Form kTypes = {
      "null, boolean, integer, number, string, array, object or a list of them",
      [](const Value& value) { return TypesNamed(value) != 0; }};
  constexpr Form kNever = {nullptr, IsOfType<0>};
  // zod writes `not: {}` for a value that cannot be.
  constexpr Form kOnlyEmpty = {nullptr, [](const Value& value) {
                                 return value.is(text::Kind::kDict) && value.entries().empty();
                               }};
  return std::to_array<SchemaKeyword>({
      {"$ref", kText, 0, true},
      {"allOf", kList, 0, true},
      {"anyOf", kList, 0, true},
      {"oneOf", kList, 0, true},
      {"type", kTypes},
      {"const", kAnything},
      {"enum", kList},
      {"not", kOnlyEmpty},
      {"minimum", kNumber, kJsonNumber},
      {"maximum", kNumber, kJsonNumber},
      {"exclusiveMinimum", kBound, kJsonNumber},
      {"exclusiveMaximum", kBound, kJsonNumber},
      {"multipleOf", kNumber, kJsonNumber},
      {"minLength", kCount, kJsonString},
      {"maxLength", kCount, kJsonString},
      {"pattern", kText, kJsonString},
      {"format", kText, kJsonString},
      {"items", kItems, kJsonArray},
      {"prefixItems", kList, kJsonArray},
      {"additionalItems", kSchema, kJsonArray},
      {"minItems", kCount, kJsonArray},
      {"maxItems", kCount, kJsonArray},
      {"uniqueItems", kAnything, kJsonArray},
      {"properties", kMap, kJsonObject},
      {"required", kNames, kJsonObject},
      {"additionalProperties", kSchema, kJsonObject},
      {"patternProperties", kMap, kJsonObject},
      {"propertyNames", kSchema, kJsonObject},
      {"minProperties", kCount, kJsonObject},
      {"maxProperties", kCount, kJsonObject},
      {"if", kNever},
      {"contains", kNever},
      {"dependencies", kNever},
      {"dependentRequired", kNever},
      {"dependentSchemas", kNever},
      {"unevaluatedItems", kNever},
      {"unevaluatedProperties", kNever},
      {"$dynamicRef", kNever},
      {"$recursiveRef", kNever},
  });
}();

}  // namespace

Subschema Subschema::Below(const Value& inner, std::string_view steps) const {
  const std::string_view id = inner["$id"].text();
  return {&inner, path + '/' + std::string(steps),
          has_other_base || (!id.empty() && !id.starts_with('#'))};
}

void Objections::Refuse(const Subschema& where, std::string_view keyword, std::string_view why) {
  if (!is_strict_ || !status_.ok()) return;
  status_ = Invalid("`", std::string(keyword), "` at ", where.path, " ", std::string(why));
}

bool Objections::Limit(int64_t count, int64_t most, std::string_view what) {
  if (count > most && status_.ok()) {
    status_ = Invalid("the schema has more than ", most, " ", std::string(what), "; simplify it");
  }
  return status_.ok();
}

// As JSON Schema says, a keyword that it does not define is an annotation.
bool CheckKeywords(const Subschema& schema, Objections& objections) {
  bool constrains = false;
  for (const auto& [name, value] : schema.value->entries()) {
    const auto* keyword = std::ranges::find(kSchemaKeywords, name.text(), &SchemaKeyword::name);
    if (keyword == kSchemaKeywords.end()) continue;
    constrains |= !keyword->combines;
    if (keyword->form.holds(value)) continue;
    const char* form = keyword->form.text;
    objections.Refuse(schema, keyword->name,
                      form ? absl::StrCat("must be ", form) : "is not supported; remove it");
  }
  return constrains;
}

int AllowedTypes(const Subschemas& all) {
  int types = kJsonAny;
  for (const Subschema& schema : all) {
    if (const int named = TypesNamed(schema["type"]); named != 0) types &= named;
    if (schema["not"].is(text::Kind::kDict) && schema["not"].entries().empty()) types = 0;
  }
  return types;
}

int DescribedTypes(const Subschemas& all) {
  int types = 0;
  for (const Subschema& schema : all) {
    for (const SchemaKeyword& keyword : kSchemaKeywords) {
      if (keyword.describes != 0 && schema.Has(keyword.name)) types |= keyword.describes;
    }
  }
  return types;
}

int TypeOf(const Value& value) {
  switch (value.kind()) {
    case text::Kind::kNone:
      return kJsonNull;
    case text::Kind::kBool:
      return kJsonBoolean;
    case text::Kind::kInteger:
    case text::Kind::kFloat:
      return value.number() == std::floor(value.number()) ? kJsonInteger : kJsonFraction;
    case text::Kind::kString:
      return kJsonString;
    case text::Kind::kList:
      return kJsonArray;
    case text::Kind::kDict:
      return kJsonObject;
    default:
      return 0;
  }
}

Count CountOf(const Subschemas& all, std::string_view min, std::string_view max) {
  const auto read = [](const Value& value, int64_t absent) {
    if (TypeOf(value) != kJsonInteger || value.number() < 0) return absent;
    return static_cast<int64_t>(std::min<double>(value.number(), Count::kUnbounded));
  };
  Count count;
  for (const Subschema& schema : all) {
    count = {std::max(count.min, read(schema[min], 0)),
             std::min(count.max, read(schema[max], Count::kUnbounded))};
  }
  return count;
}

Value JsonObject(std::initializer_list<std::pair<std::string_view, Value>> members) {
  text::Dict entries;
  for (const auto& [name, value] : members) {
    if (!value.is(text::Kind::kUndefined)) entries.emplace_back(Value::String(name), value);
  }
  return Value::Of(std::move(entries));
}

}  // namespace hvm::vm::llm
