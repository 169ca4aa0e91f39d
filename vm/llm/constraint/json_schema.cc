#include "vm/llm/constraint/json_schema.h"

#include <algorithm>
#include <charconv>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/llm/constraint/container_schemas.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

using text::Value;

constexpr int kMaxSchemaDepth = 128;
constexpr int64_t kMaxSchemaValues = 5000;
constexpr int64_t kMaxSchemaVisits = 400'000;
// Two branches of a `oneOf` are told apart by the values at fewer levels than this.
constexpr int kProbedLevels = 3;

// The keywords that hold for one value, with references followed and `allOf` spread out.
struct Conjunction {
  struct Choice {
    Subschema owner;
    const char* keyword;  // "anyOf" or "oneOf".
  };

  Subschemas parts;
  std::vector<Choice> choices;  // Those that are still to be made.
  bool is_impossible = false;
  bool has_reference = false;
};

// A step of a JSON pointer in a URI.
std::string PointerStep(std::string_view escaped) {
  std::string step;
  for (size_t i = 0; i < escaped.size(); ++i) {
    uint8_t byte = escaped[i];
    if (byte == '%' && i + 2 < escaped.size()) {
      std::from_chars(&escaped[i + 1], &escaped[i + 2] + 1, byte, 16);
      i += 2;
    }
    step += static_cast<char>(byte);
  }
  return text::Replace(text::Replace(step, "~1", "/"), "~0", "~");
}

class SchemaRewriter {
 public:
  // A probe only finds whether any value is valid. It gives NoValue only if none is.
  SchemaRewriter(const Value& root, const SchemaOptions& options, Translation& translation,
                 bool is_probe)
      : root_{&root, "#"},
        options_(options),
        translation_(translation),
        is_probe_(is_probe),
        objections_(options.is_strict) {}

  absl::StatusOr<Value> Run() {
    Conjunction all;
    Include(root_, all, 0);
    all.has_reference = false;
    Value schema = Rewrite(all, 0, 0);
    HVM_RETURN_IF_ERROR(objections_.status());
    if (IsNoValue(schema) && !options_.is_strict) {
      const bool is_object = AllowedTypes(all.parts) == kJsonObject;
      schema = JsonObject({{"type", is_object ? Value::String("object") : Value()},
                           {"additionalProperties", is_object ? Value::Bool(true) : Value()}});
    }
    if (IsNoValue(schema)) return Invalid("no value is valid under the schema");
    text::Dict entries = schema.entries();
    entries.emplace_back(Value::String("$defs"), Value::Of(std::move(definitions_)));
    return Value::Of(std::move(entries));
  }

 private:
  bool Visit(int depth, int64_t count = 1) {
    return objections_.Limit(depth, kMaxSchemaDepth, "levels of nesting, or a `$ref` to itself") &&
           objections_.Limit(translation_.visits += count, kMaxSchemaVisits,
                             "subschemas once `$ref`, `allOf`, `anyOf` and `oneOf` are expanded");
  }

  std::optional<Subschema> Follow(const Subschema& schema) {
    const std::string_view reference = schema["$ref"].text();
    if (reference == "#" && !schema.has_other_base) return root_;
    if (!reference.starts_with("#/") || schema.has_other_base) {
      objections_.Refuse(schema, "$ref", "must be a pointer from the root, such as #/$defs/Name");
      return std::nullopt;
    }
    Subschema target = root_;
    for (const std::string& escaped :
         std::vector<std::string>(absl::StrSplit(std::string(reference.substr(2)), '/'))) {
      const std::string step = PointerStep(escaped);
      size_t index = SIZE_MAX;
      std::from_chars(step.data(), step.data() + step.size(), index);
      const text::List& items = target.value->items();
      target = target.Below(index < items.size() ? items[index] : target[step], step);
    }
    if (!target.value->is(text::Kind::kUndefined)) return target;
    objections_.Refuse(schema, "$ref", "points to " + target.path + ", which does not exist");
    return std::nullopt;
  }

  void Include(const Subschema& schema, Conjunction& all, int depth) {
    if (!Visit(depth, 1 + std::ssize(schema.value->entries()) / 16)) return;
    all.is_impossible |= IsNoValue(*schema.value);
    if ((TypeOf(*schema.value) & (kJsonObject | kJsonBoolean)) == 0) {
      objections_.Refuse(schema, "schema", "must be an object or a boolean");
    }
    if (CheckKeywords(schema, objections_) &&
        std::ranges::count(all.parts, schema.value, &Subschema::value) == 0) {
      all.parts.push_back(schema);
    }
    if (const std::optional<Subschema> target =
            schema.Has("$ref") ? Follow(schema) : std::nullopt) {
      all.has_reference = true;
      Include(*target, all, depth + 1);
    }
    for (size_t i = 0; i < schema["allOf"].items().size(); ++i) {
      Include(Branch({schema, "allOf"}, i), all, depth + 1);
    }
    for (const char* keyword : {"anyOf", "oneOf"}) {
      if (schema[keyword].is(text::Kind::kList)) all.choices.push_back({schema, keyword});
    }
  }

  static Subschema Branch(const Conjunction::Choice& choice, size_t index) {
    return choice.owner.Below(choice.owner[choice.keyword].items()[index],
                              absl::StrCat(choice.keyword, "/", index));
  }

  // What comes through a reference is written once, which also ends a recursion.
  Value Rewrite(const Conjunction& all, int level, int depth) {
    if (all.is_impossible || !Visit(depth, std::ssize(all.parts))) return NoValue();
    if (is_probe_ && level >= kProbedLevels) return JsonObject({});
    if (is_probe_ || !all.has_reference) return Choose(all, level, depth);
    std::set<const Value*> key;
    for (const Subschema& part : all.parts) key.insert(part.value);
    for (const auto& [owner, keyword] : all.choices) key.insert(&owner[keyword]);
    const int spelling = options_.levels_in_tags == INT32_MAX ? 0 : options_.levels_in_tags;
    const auto [known, is_new] =
        defined_.try_emplace({std::move(key), std::min(level, spelling)}, definitions_.size());
    const size_t index = known->second;
    if (is_new) {
      definitions_.emplace_back(Value::String(absl::StrCat(index)), Value());
      Value definition = Choose(all, level, depth);
      definitions_[index].second = std::move(definition);
    }
    if (IsNoValue(definitions_[index].second)) return NoValue();
    return JsonObject({{"$ref", Value::String(absl::StrCat("#/$defs/", index))}});
  }

  // The other keywords are distributed over the branches.
  Value Choose(Conjunction all, int level, int depth) {
    if (all.choices.empty()) return OfEachType(all.parts, level, depth);
    const Conjunction::Choice choice = all.choices.back();
    all.choices.pop_back();
    all.has_reference = false;
    text::List branches;
    for (size_t i = 0; i < choice.owner[choice.keyword].items().size() && Visit(depth); ++i) {
      Conjunction branch = all;
      Include(Branch(choice, i), branch, depth + 1);
      branches.push_back(Rewrite(branch, level, depth + 1));
      if (choice.keyword == std::string_view("oneOf") && options_.is_strict &&
          !IsNoValue(branches.back())) {
        CheckExclusive(choice, i, branch, depth + 1);
      }
    }
    return AnyOf(std::move(branches));
  }

  void CheckExclusive(const Conjunction::Choice& choice, size_t index, const Conjunction& branch,
                      int depth) {
    for (size_t i = 0; i < choice.owner[choice.keyword].items().size() && Visit(depth); ++i) {
      if (i == index) continue;
      Translation unused = {.visits = translation_.visits};
      SchemaRewriter probe(*root_.value, {.is_strict = false}, unused, /*is_probe=*/true);
      Conjunction both = branch;
      probe.Include(Branch(choice, i), both, depth);
      const bool is_apart = IsNoValue(probe.Rewrite(both, 0, depth));
      translation_.visits = unused.visits;
      if (!Visit(depth) || (is_apart && probe.objections_.status().ok())) continue;
      objections_.Refuse(choice.owner, "oneOf",
                         absl::StrCat("may have a value that is valid under both branch ", index,
                                      " and branch ", i, "; use `anyOf`"));
    }
  }

  static Value AnyOf(text::List branches) {
    std::erase_if(branches, IsNoValue);
    if (branches.size() <= 1) return branches.empty() ? NoValue() : branches.front();
    return JsonObject({{"anyOf", Value::Of(std::move(branches))}});
  }

  bool CountValues(int64_t count) {
    return is_probe_ || objections_.Limit(values_ += count, kMaxSchemaValues,
                                          "`properties`, `items` and values of `enum` in all");
  }

  Value OfEachType(const Subschemas& all, int level, int depth) {
    int64_t listed_values = 0;
    for (const Subschema& schema : all) listed_values += std::ssize(schema["enum"].items());
    if (!CountValues(std::max<int64_t>(listed_values, 1)) || !Visit(depth, listed_values)) {
      return NoValue();
    }
    if (std::optional<text::List> listed = ListedValues(all, objections_)) {
      return listed->empty() ? NoValue() : JsonObject({{"enum", Value::Of(*std::move(listed))}});
    }
    int types = AllowedTypes(all);
    if (types == kJsonAny) {
      // Whoever gives `properties` and no type means an object.
      if (is_probe_ || DescribedTypes(all) == 0) return JsonObject({});
      types = DescribedTypes(all);
    }
    const auto enclosure = [&](int at) {
      return at < options_.levels_in_tags ? options_.tags : Enclosure::kQuotes;
    };
    const auto inner = [&](const Subschemas& schemas) {
      Conjunction conjunction;
      for (const Subschema& schema : schemas) Include(schema, conjunction, depth + 1);
      return Rewrite(conjunction, level + 1, depth + 1);
    };
    const Container container = {all,
                                 inner,
                                 enclosure(level + 1),
                                 translation_,
                                 objections_,
                                 kept_,
                                 is_probe_,
                                 !options_.is_strict && !is_probe_,
                                 options_.sorts_keys};
    text::List branches;
    if (types & kJsonObject) branches.push_back(ObjectSchema(container));
    if (types & kJsonArray) branches.push_back(ArraySchema(container));
    if (const Count length = container.is_lax ? Count{} : CountOf(all, "minLength", "maxLength");
        (types & kJsonString) != 0 && length.min <= length.max) {
      branches.push_back(
          is_probe_ ? JsonObject({})
                    : StringSchema(all, length, enclosure(level), translation_, objections_));
    }
    if (types & kJsonNumber) {
      branches.push_back(NumberSchema(all, types & kJsonNumber, translation_, objections_));
    }
    if (types & kJsonBoolean) branches.push_back(JsonObject({{"type", Value::String("boolean")}}));
    if (types & kJsonNull) branches.push_back(JsonObject({{"type", Value::String("null")}}));
    return AnyOf(std::move(branches));
  }

  const Subschema root_;
  const SchemaOptions options_;
  Translation& translation_;
  const bool is_probe_;
  Objections objections_;
  int64_t values_ = 0;
  // By their parts, and by their level where that changes their spelling.
  std::map<std::pair<std::set<const Value*>, int>, size_t> defined_;
  text::Dict definitions_;
  std::deque<Value> kept_;
};

}  // namespace

absl::StatusOr<Value> EnforceableSchema(const Value& schema, const SchemaOptions& options,
                                        Translation& translation) {
  return SchemaRewriter(schema, options, translation, /*is_probe=*/false).Run();
}

}  // namespace hvm::vm::llm
