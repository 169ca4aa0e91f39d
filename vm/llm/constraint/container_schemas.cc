#include "vm/llm/constraint/container_schemas.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

using text::Value;

constexpr int64_t kMaxMinItems = 100'000;
// XGrammar's grammar grows with the square of these.
constexpr int64_t kMaxCountedProperties = 64;
// Other names are allowed only while they leave room for what must be enforced.
constexpr int64_t kMostStatesWithOthers = Translation::kMaxStates / 2;

Value UnlessUnbounded(int64_t count) {
  return count == Count::kUnbounded ? Value() : Value::Integer(count);
}

// Before draft 2020-12, a tuple's were `items` and `additionalItems`.
std::pair<const char*, const char*> ItemKeywords(const Subschema& schema) {
  if (schema["items"].is(text::Kind::kList)) return {"items", "additionalItems"};
  return {"prefixItems", "items"};
}

Subschemas SchemasOfItem(const Subschemas& all, size_t index) {
  Subschemas schemas;
  for (const Subschema& schema : all) {
    const auto [first, rest] = ItemKeywords(schema);
    if (const text::List& items = schema[first].items(); index < items.size()) {
      schemas.push_back(schema.Below(items[index], absl::StrCat(first, "/", index)));
    } else if (schema.Has(rest)) {
      schemas.push_back(schema.At(rest));
    }
  }
  return schemas;
}

// Of one item or property. Only a plain `false` is surely meant to forbid it.
Value MemberSchema(const Container& container, const Subschemas& schemas) {
  const Value schema = container.rewrite(schemas);
  const bool is_waived =
      IsNoValue(schema) && container.is_lax && container.objections.status().ok() &&
      std::ranges::none_of(schemas, [](const Subschema& s) { return IsNoValue(*s.value); });
  return is_waived ? JsonObject({}) : schema;
}

class ObjectRewriter {
 public:
  explicit ObjectRewriter(const Container& object) : object_(object), all_(object.all) {
    std::set<std::string_view> seen;
    for (const Subschema& schema : all_) {
      for (const auto& [name, value] : schema["properties"].entries()) {
        if (seen.insert(name.text()).second) names_.push_back(name.text());
      }
    }
    for (const Subschema& schema : all_) {
      for (const Value& name : schema["required"].items()) {
        if (!name.is(text::Kind::kString)) continue;
        if (seen.insert(name.text()).second) names_.push_back(name.text());
        required_.insert(name.text());
      }
      if (schema.Has("propertyNames")) name_schemas_.push_back(schema.At("propertyNames"));
      if (!schema["patternProperties"].entries().empty()) patterned_.push_back(&schema);
    }
    if (object.sorts_keys) std::ranges::sort(names_, {}, text::Lowercase);
  }

  Value Run() {
    const Count count = CountOf(all_, "minProperties", "maxProperties");
    if (count.max < std::max(count.min, std::ssize(required_))) return NoValue();
    text::Dict properties;
    text::List required;
    for (const std::string_view name : names_) {
      const bool is_required = required_.contains(name);
      if (object_.is_probe && !is_required) continue;
      const Value value = AllowsName(name) ? MemberSchema(object_, SchemasOf(name)) : NoValue();
      if (IsNoValue(value) && (is_required || !object_.objections.status().ok())) return NoValue();
      if (IsNoValue(value)) continue;
      properties.emplace_back(Value::String(name), value);
      if (is_required) required.push_back(Value::String(name));
    }
    if (object_.is_probe) return JsonObject({});

    const auto [other_names, other_values] = Others();
    const bool has_others = !IsNoValue(other_values);
    // Other names may repeat, and then count as one.
    const int64_t surely_distinct =
        has_others ? std::max<int64_t>(std::ssize(required), 1) : std::ssize(properties);
    Count enforced = {count.min > std::ssize(required) ? count.min : 0,
                      has_others || count.max < std::ssize(properties) ? count.max : Count().max};
    if (enforced.min > surely_distinct) {
      Refuse("minProperties", "is more than its `properties` can ensure; list more of them");
      enforced.min = 0;
    }
    if (enforced != Count{}) {
      object_.objections.Limit(std::ssize(properties), kMaxCountedProperties,
                               "properties beside `minProperties` or `maxProperties`");
      object_.translation.AddStates(std::ssize(properties) * std::ssize(properties),
                                    object_.objections);
    }
    return JsonObject({{"type", Value::String("object")},
                       {"properties", Value::Of(std::move(properties))},
                       {"required", Value::Of(std::move(required))},
                       {"additionalProperties", other_values},
                       {"propertyNames", has_others ? other_names : Value()},
                       {"minProperties", Value::Integer(enforced.min)},
                       {"maxProperties", UnlessUnbounded(enforced.max)}});
  }

 private:
  void Refuse(std::string_view keyword, std::string_view why) const {
    for (const Subschema& schema : all_) {
      if (schema.Has(keyword)) object_.objections.Refuse(schema, keyword, why);
    }
  }

  Subschemas SchemasOf(std::string_view name) const {
    Subschemas schemas;
    for (const Subschema& schema : all_) {
      if (const Value& own = schema["properties"][name]; !own.is(text::Kind::kUndefined)) {
        schemas.push_back(schema.Below(own, "properties/" + std::string(name)));
      } else if (schema.Has("additionalProperties") &&
                 schema["patternProperties"].entries().empty()) {
        schemas.push_back(schema.At("additionalProperties"));
      }
    }
    return schemas;
  }

  // A name is a string under `keywords`, and under `propertyNames`.
  Value NameSchema(const Value& keywords, const std::string& path) const {
    Subschemas schemas = name_schemas_;
    schemas.push_back({&object_.kept.emplace_back(keywords), path});
    return object_.rewrite(schemas);
  }

  bool AllowsName(std::string_view name) const {
    return name_schemas_.empty() ||
           !IsNoValue(NameSchema(JsonObject({{"const", Value::String(name)}}), all_[0].path));
  }

  // The schemas of the names and of the values of the properties that are not listed.
  std::pair<Value, Value> Others() const {
    if (!patterned_.empty()) {
      const text::Dict& patterns = (*patterned_[0])["patternProperties"].entries();
      if (names_.empty() && patterned_.size() == 1 && patterns.size() == 1) {
        return Unlisted(&patterns.front());
      }
      Refuse("patternProperties", "must have one pattern, and no `properties` or `required`");
    }
    const auto has = [&](const char* keyword) {
      return std::ranges::any_of(all_, [&](const Subschema& s) { return s.Has(keyword); });
    };
    if (has("properties") && !has("additionalProperties")) return {Value(), NoValue()};
    if (names_.empty()) return Unlisted(nullptr);
    if (!name_schemas_.empty() || object_.enclosure != Enclosure::kQuotes) {
      return {Value(), NoValue()};
    }
    const Value values = object_.rewrite(SchemasOfOthers());
    int64_t& states = object_.translation.states;
    int64_t spelled = 0;  // The expression has each prefix of each name.
    for (const std::string_view name : names_) spelled += std::ssize(name) * std::ssize(name) / 2;
    if (IsNoValue(values) || spelled > kMostStatesWithOthers - states) return {Value(), NoValue()};
    // XGrammar would let another name spell a listed one with escapes, and so replace its value.
    const absl::StatusOr<Gbnf> names =
        RegexToGbnf(RegexOfOthers(names_), {.enclosure = Enclosure::kQuotes}, states);
    if (names.ok()) return {object_.translation.holes.Add(*names), values};
    states += spelled;  // For the work of finding that out.
    return {Value(), NoValue()};
  }

  Subschemas SchemasOfOthers() const {
    Subschemas schemas;
    for (const Subschema& schema : all_) {
      if (schema.Has("additionalProperties") && schema["patternProperties"].entries().empty()) {
        schemas.push_back(schema.At("additionalProperties"));
      }
    }
    return schemas;
  }

  // For an object that lists none. If there is a pattern, every name matches it.
  std::pair<Value, Value> Unlisted(const text::Dict::value_type* pattern) const {
    Subschemas values = SchemasOfOthers();
    Value names;
    if (pattern != nullptr || !name_schemas_.empty()) {
      if (pattern != nullptr) {
        values.push_back(patterned_[0]->Below(pattern->second, "patternProperties"));
      }
      names = NameSchema(JsonObject({{"type", Value::String("string")},
                                     {"pattern", pattern ? pattern->first : Value()}}),
                         pattern ? values.back().path : all_[0].path);
    }
    return {names, IsNoValue(names) ? NoValue() : object_.rewrite(values)};
  }

  const Container& object_;
  const Subschemas& all_;
  std::vector<std::string_view> names_;  // In the order in which they are written.
  std::set<std::string_view> required_;
  Subschemas name_schemas_;
  std::vector<const Subschema*> patterned_;
};

}  // namespace

Value ArraySchema(const Container& array) {
  Count count = CountOf(array.all, "minItems", "maxItems");
  array.objections.Limit(count.min, kMaxMinItems, "items in a `minItems`");
  int64_t tuple = 0;
  for (const Subschema& schema : array.all) {
    tuple = std::max(tuple, std::ssize(schema[ItemKeywords(schema).first].items()));
  }
  text::List first;
  Value rest = NoValue();
  for (int64_t index = 0; index <= tuple && index < count.max; ++index) {
    const Subschemas schemas = SchemasOfItem(array.all, index);
    // Whoever gives a tuple and says nothing of further items means none.
    const bool ends_tuple = index > 0 && schemas.empty() && count.min <= index;
    const Value item = ends_tuple ? NoValue() : MemberSchema(array, schemas);
    if (IsNoValue(item)) {
      count.max = index;
    } else if (index < tuple) {
      first.push_back(item);
    } else {
      rest = item;
    }
  }
  if (count.min > count.max) return NoValue();
  for (const Subschema& schema : array.all) {
    if (schema["uniqueItems"].truth() && count.max > 1) {
      array.objections.Refuse(schema, "uniqueItems", "is not supported; remove it");
    }
  }
  return JsonObject({{"type", Value::String("array")},
                     {"prefixItems", Value::Of(std::move(first))},
                     {"items", rest},
                     {"minItems", Value::Integer(count.min)},
                     {"maxItems", UnlessUnbounded(count.max)}});
}

Value ObjectSchema(const Container& object) { return ObjectRewriter(object).Run(); }

}  // namespace hvm::vm::llm
