#include "vm/llm/constraint/scalar_schemas.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "vm/llm/constraint/string_formats.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

using text::Value;

// It holds any 64-bit integer and any double.
using Exact = long double;

// A bound that is further out than this is brought in to it.
constexpr Exact kLargestBound = 9e18L;
// XGrammar writes a bounded number with at most six decimals.
constexpr Exact kNarrowestInterval = 3e-6L;
// Beyond this, one with six decimals may round to the same double as its bound.
constexpr Exact kLargestExclusiveBound = 1e9L;
constexpr int64_t kMostMultiples = 1000;
constexpr int64_t kLargestFactor = 1024;
constexpr int64_t kMaxPatternBytes = 4096;
constexpr int64_t kMaxMinLength = 100'000;

Exact ExactOf(const Value& number) {
  return number.is(text::Kind::kInteger) ? Exact(number.integer()) : Exact(number.number());
}

const Subschema& FirstWith(const Subschemas& all, std::string_view keyword) {
  const auto found = std::ranges::find_if(all, [&](const Subschema& s) { return s.Has(keyword); });
  return found == all.end() ? all.front() : *found;
}

// A lower bound of sign * x.
struct NumberBound {
  NumberBound(const Subschemas& all, int sign, const char* inclusive, const char* exclusive)
      : sign(sign), keyword(inclusive) {
    for (const Subschema& schema : all) {
      // In draft 4, the second keyword is a flag on the first.
      const bool is_flagged = schema[exclusive].is(text::Kind::kBool) && schema[exclusive].truth();
      Tighten(schema[inclusive], is_flagged, inclusive);
      Tighten(schema[exclusive], true, exclusive);
    }
  }

  void Tighten(const Value& given, bool excludes, const char* name) {
    if ((TypeOf(given) & kJsonNumber) == 0) return;
    if (std::pair(sign * ExactOf(given), excludes) < std::pair(value, is_exclusive)) return;
    value = sign * ExactOf(given);
    is_exclusive = excludes;
    keyword = name;
  }

  bool exists() const { return value > -INFINITY; }
  bool Allows(Exact x) const { return is_exclusive ? sign * x > value : sign * x >= value; }
  Exact FirstMultiple(Exact factor) const {
    const Exact first = factor * std::ceil(std::max(value, -kLargestBound) / factor);
    return is_exclusive && first == value ? first + factor : first;
  }

  int sign;
  const char* keyword;
  Exact value = -INFINITY;
  bool is_exclusive = false;
};

struct NumberRules {
  NumberRules(const Subschemas& all, Objections& objections)
      : low(all, 1, "minimum", "exclusiveMinimum"), high(all, -1, "maximum", "exclusiveMaximum") {
    for (const Subschema& schema : all) {
      if (!schema.Has("multipleOf")) continue;
      const double given = schema["multipleOf"].number();
      if (TypeOf(schema["multipleOf"]) == kJsonInteger && given > 0 &&
          given * static_cast<double>(std::max<int64_t>(factor, 1)) < kLargestBound) {
        factor = std::lcm(std::max<int64_t>(factor, 1), static_cast<int64_t>(given));
      } else {
        objections.Refuse(schema, "multipleOf", "must be a whole number above 0");
      }
    }
  }

  bool Allow(Exact x) const {
    return low.Allows(x) && high.Allows(x) && (factor == 0 || std::fmod(x, Exact(factor)) == 0);
  }

  NumberBound low, high;
  int64_t factor = 0;  // 0 if there is none.
};

Value IntegerSchema(const Subschemas& all, const NumberRules& rules, Translation& translation,
                    Objections& objections) {
  const int64_t factor = std::max<int64_t>(rules.factor, 1);
  const Exact first = rules.low.FirstMultiple(factor);
  const Exact last = -rules.high.FirstMultiple(factor);
  if (first > last) return NoValue();
  const bool is_bounded = rules.low.exists() || rules.high.exists();
  if (factor > 1 && (last - first) / factor < kMostMultiples) {
    if (!translation.AddStates(static_cast<int64_t>((last - first) / factor), objections))
      return NoValue();
    text::List multiples;
    for (Exact x = first; x <= last; x += factor) {
      multiples.push_back(Value::Integer(static_cast<int64_t>(x)));
    }
    return JsonObject({{"enum", Value::Of(std::move(multiples))}});
  }
  const bool keeps_factor = factor > 1 && factor <= kLargestFactor && !is_bounded;
  if (factor > 1 && !keeps_factor) {
    objections.Refuse(FirstWith(all, "multipleOf"), "multipleOf",
                      absl::StrCat("needs bounds that leave at most ", kMostMultiples,
                                   " values, or no bounds and a factor up to ", kLargestFactor));
  }
  // There is a rule for each remainder, with a choice for each digit.
  if (keeps_factor) translation.AddStates(10 * factor, objections);
  const auto bound = [](const NumberBound& given, Exact x) {
    return given.exists() ? Value::Integer(static_cast<int64_t>(x)) : Value();
  };
  return JsonObject({{"type", Value::String("integer")},
                     {"minimum", bound(rules.low, first)},
                     {"maximum", bound(rules.high, last)},
                     {"multipleOf", keeps_factor ? Value::Integer(factor) : Value()}});
}

// The bound as an inclusive one and as an exclusive one, of which at most one is defined.
std::pair<Value, Value> FractionBound(const NumberBound& bound) {
  if (!bound.exists()) return {};
  const Exact value = std::max(bound.value, -kLargestBound);
  auto rounded = static_cast<double>(value);
  const bool is_large = std::abs(value) > kLargestExclusiveBound;
  if (is_large && (bound.is_exclusive || rounded < value)) {
    rounded = std::nextafter(rounded, INFINITY);
  }
  const Value written = Value::Float(bound.sign * rounded);
  if (bound.is_exclusive && !is_large) return {Value(), written};
  return {written, Value()};
}

// Whether the keywords for its own type allow a value.
bool AllowsListed(const Subschemas& all, const Value& value, Objections& objections) {
  const int type = TypeOf(value);
  if ((type & kJsonNumber) != 0) {
    if (value.is(text::Kind::kFloat) && std::abs(value.number()) > kLargestBound) {
      objections.Refuse(FirstWith(all, "enum"), "enum", "has a number beyond 64-bit integers");
    }
    return NumberRules(all, objections).Allow(ExactOf(value));
  }
  if (type == kJsonString) {
    if (const Subschema& schema = FirstWith(all, "pattern"); schema.Has("pattern")) {
      objections.Refuse(schema, "pattern", "cannot be combined with `enum` or `const`");
    }
    const Count length = CountOf(all, "minLength", "maxLength");
    const auto characters = static_cast<int64_t>(text::CountCharacters(value.text()));
    return characters >= length.min && characters <= length.max;
  }
  if ((DescribedTypes(all) & type) != 0) {
    const char* keyword = FirstWith(all, "enum").Has("enum") ? "enum" : "const";
    objections.Refuse(FirstWith(all, keyword), keyword,
                      "has an array or an object that other keywords constrain; remove those");
  }
  return true;
}

}  // namespace

Value Holes::Add(Gbnf gbnf) {
  auto found = std::ranges::find(expressions, gbnf);
  if (found == expressions.end()) found = expressions.insert(found, std::move(gbnf));
  return JsonObject(
      {{"const", Value::String(absl::StrCat(marker, found - expressions.begin(), marker))}});
}

bool Translation::AddStates(int64_t count, Objections& objections) {
  return objections.Limit(states += count, kMaxStates,
                          "states for `pattern`, `format`, `minLength`, `multipleOf`, "
                          "`minProperties` and `maxProperties`");
}

Value NumberSchema(const Subschemas& all, int types, Translation& translation,
                   Objections& objections) {
  const NumberRules rules(all, objections);
  const Exact width = -rules.high.value - rules.low.value;
  if (width < 0 || (width == 0 && !rules.Allow(rules.low.value))) return NoValue();
  const bool is_integer = types == kJsonInteger || rules.factor > 0;
  for (const NumberBound& bound : {rules.low, rules.high}) {
    const bool is_far = bound.value >= kLargestBound;
    if (!is_far && (is_integer || width == 0 || width >= kNarrowestInterval)) continue;
    objections.Refuse(FirstWith(all, bound.keyword), bound.keyword,
                      is_far ? "is beyond 64-bit integers"
                             : "leaves too little room for numbers of six decimals");
    return JsonObject({{"type", Value::String(is_integer ? "integer" : "number")}});
  }
  if (is_integer) return IntegerSchema(all, rules, translation, objections);
  if (width == 0 && rules.low.value == std::floor(rules.low.value)) {
    return IntegerSchema(all, rules, translation, objections);
  }
  if (width == 0)
    return JsonObject({{"const", Value::Float(static_cast<double>(rules.low.value))}});
  const auto [minimum, exclusive_minimum] = FractionBound(rules.low);
  const auto [maximum, exclusive_maximum] = FractionBound(rules.high);
  return JsonObject({{"type", Value::String("number")},
                     {"minimum", minimum},
                     {"exclusiveMinimum", exclusive_minimum},
                     {"maximum", maximum},
                     {"exclusiveMaximum", exclusive_maximum}});
}

Value StringSchema(const Subschemas& all, const Count& length, Enclosure enclosure,
                   Translation& translation, Objections& objections) {
  objections.Limit(length.min, kMaxMinLength, "characters in a `minLength`");
  const Subschema* chosen = nullptr;
  for (const char* keyword : {"pattern", "format"}) {
    for (const Subschema& schema : all) {
      if (!schema[keyword].is(text::Kind::kString)) continue;
      if (chosen == nullptr) chosen = &schema;
      if (chosen->Has("pattern") != (keyword == std::string_view("pattern"))) continue;
      if ((*chosen)[keyword] == schema[keyword]) continue;
      objections.Refuse(schema, keyword, "is the second for one string; join them into one");
    }
  }

  RegexOptions options = {.enclosure = enclosure, .length = length};
  std::optional<std::string> regex;
  const char* keyword = chosen != nullptr && chosen->Has("pattern") ? "pattern" : "format";
  if (chosen != nullptr) {
    const std::string_view given = (*chosen)[keyword].text();
    const StringFormat* format = chosen->Has("pattern") ? FormatWithin(given) : FindFormat(given);
    const bool has_max = length.max < Count::kUnbounded;
    if (format == nullptr && chosen->Has("pattern")) {
      objections.Limit(std::ssize(given), kMaxPatternBytes, "bytes in a `pattern`");
      regex = given;
      options.searches = true;
    } else if (format != nullptr && format->is_built_in && length == Count{}) {
      return JsonObject({{"type", Value::String("string")}, {"format", Value::String(given)}});
    } else if (format != nullptr) {
      regex = has_max && !format->bounded_regex.empty() ? format->bounded_regex : format->regex;
      if (regex->empty()) {
        objections.Refuse(*chosen, keyword, "is not supported here; use `pattern`");
        regex.reset();
      }
    }
  }
  if (!objections.status().ok()) return NoValue();
  int64_t states = 0;
  absl::StatusOr<Gbnf> gbnf = regex ? RegexToGbnf(*regex, options, states) : Gbnf();
  if (!gbnf.ok()) objections.Refuse(*chosen, keyword, std::string(gbnf.status().message()));
  if (!regex || !gbnf.ok()) {
    if (length == Count{}) return JsonObject({{"type", Value::String("string")}});
    gbnf = RegexToGbnf(R"([\s\S]*)", {.enclosure = enclosure, .length = length}, states);
  }
  translation.AddStates(states, objections);
  return translation.holes.Add(*std::move(gbnf));
}

std::optional<text::List> ListedValues(const Subschemas& all, Objections& objections) {
  std::optional<text::List> values;
  const auto keep_only = [&](const text::List& listed) {
    if (!values) {
      values = listed;
      return;
    }
    std::erase_if(*values, [&](const Value& value) {
      return std::ranges::none_of(listed, [&](const Value& other) {
        return TypeOf(value) == TypeOf(other) && value == other;
      });
    });
  };
  for (const Subschema& schema : all) {
    if (schema.Has("const")) keep_only({schema["const"]});
    if (schema["enum"].is(text::Kind::kList)) keep_only(schema["enum"].items());
  }
  if (!values) return std::nullopt;
  const int types = AllowedTypes(all);
  std::erase_if(*values, [&](const Value& value) {
    return (TypeOf(value) & types) == 0 || !AllowsListed(all, value, objections);
  });
  return values;
}

}  // namespace hvm::vm::llm
