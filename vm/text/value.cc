#include "vm/text/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "vm/text/unicode.h"

namespace hvm::text {
namespace {

uint32_t Saturate(size_t weight) { return std::min<size_t>(weight, UINT32_MAX); }

std::string FloatRepr(double number) {
  if (std::isnan(number)) return "nan";
  if (std::isinf(number)) return number < 0 ? "-inf" : "inf";
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::array<char, 32> buffer{};
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, format).ptr);
  return fixed && text.find('.') == text.npos ? text + ".0" : text;
}

std::string EscapedForRepr(std::string_view text, char quote) {
  std::string repr;
  for (std::string_view character : Characters(text)) {
    const char32_t code = CodePoint(character);
    const char category = Category(code)[0];
    if (character[0] == quote || code == '\\') {
      repr.append("\\").append(character);
    } else if (code == '\n' || code == '\r' || code == '\t') {
      repr += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else if (code == ' ' || (category != 'C' && category != 'Z')) {
      repr += character;
    } else if (code <= 0xFF) {
      repr.append("\\x").append(Hex(code, 2));
    } else {
      repr.append(code <= 0xFFFF ? "\\u" : "\\U").append(Hex(code, code <= 0xFFFF ? 4 : 8));
    }
  }
  return repr;
}

std::string ScalarRepr(const Value& value) {
  switch (value.kind()) {
    case Kind::kUndefined:
      return "Undefined";
    case Kind::kNone:
      return "None";
    case Kind::kBool:
      return value.truth() ? "True" : "False";
    case Kind::kInteger:
      return std::to_string(value.integer());
    case Kind::kFloat:
      return value.text().empty() ? FloatRepr(value.number()) : std::string(value.text());
    default:
      return std::string("<") + Describe(value.kind()) + '>';
  }
}

void AppendRepr(const Value& value, MarkedText& repr) {
  const auto put = [&](std::string_view syntax) { repr.Append(syntax, Trust::kTrusted); };
  if (value.is(Kind::kString)) {
    const std::string_view text = value.text();
    const char* quote = text.find('\'') != text.npos && text.find('"') == text.npos ? "\"" : "'";
    put(quote);
    repr.Append(value.marked().Rewritten([&](auto run) { return EscapedForRepr(run, *quote); }));
    put(quote);
  } else if (value.flavor() == Flavor::kGenerator) {
    put("<generator object>");
  } else if (value.is(Kind::kList)) {
    constexpr std::array kOpeners = {"[", "(", "", "dict_keys([", "dict_values([", "dict_items(["};
    put(kOpeners[static_cast<size_t>(value.flavor())]);
    for (const Value& item : value.items()) {
      if (&item != value.items().data()) put(", ");
      AppendRepr(item, repr);
    }
    if (value.flavor() == Flavor::kTuple) {
      put(value.items().size() == 1 ? ",)" : ")");
    } else {
      put(value.is_indexed() ? "]" : "])");
    }
  } else if (value.is(Kind::kDict)) {
    put("{");
    for (const auto& [key, item] : value.entries()) {
      if (&key != &value.entries().front().first) put(", ");
      AppendRepr(key, repr);
      put(": ");
      AppendRepr(item, repr);
    }
    put("}");
  } else {
    put(ScalarRepr(value));
  }
}

bool SameEntries(const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const auto& entry) {
           const Value* other = Find(b, entry.first);
           return other != nullptr && *other == entry.second;
         });
}

}  // namespace

Value Value::WithText(Kind kind, MarkedText text) {
  Value value(kind, 0);
  value.weight_ = Saturate(sizeof(Value) + text.size());
  if (text.size() > 0) value.contents_ = std::make_shared<const MarkedText>(std::move(text));
  return value;
}

void Value::Include(const Value& part) {
  depth_ = std::max<int>(depth_, part.depth_ + 1);
  weight_ = Saturate(weight() + part.weight());
}

Value Value::Undefined(std::string name) {
  return WithText(Kind::kUndefined, {std::move(name), Trust::kUntrusted});
}
Value Value::None() { return {Kind::kNone, 0}; }
Value Value::Bool(bool truth) { return {Kind::kBool, truth}; }
Value Value::Integer(int64_t integer) { return {Kind::kInteger, integer}; }
Value Value::String(std::string_view text) {
  return String(MarkedText(std::string(text), Trust::kUntrusted));
}
Value Value::String(MarkedText text) { return WithText(Kind::kString, std::move(text)); }
Value Value::Handle(Kind kind, size_t index) { return {kind, static_cast<int64_t>(index)}; }

Value Value::Float(double number, std::string digits) {
  Value value = WithText(Kind::kFloat, {std::move(digits), Trust::kUntrusted});
  value.bits_ = std::bit_cast<int64_t>(number);
  return value;
}

Value Value::Of(List items) {
  Value value(Kind::kList, 0);
  for (const Value& item : items) value.Include(item);
  value.contents_ = std::make_shared<const List>(std::move(items));
  return value;
}

Value Value::Of(Dict entries) {
  Value value(Kind::kDict, 0);
  for (const auto& [key, item] : entries) {
    value.Include(key);
    value.Include(item);
  }
  value.contents_ = std::make_shared<const Dict>(std::move(entries));
  return value;
}

Value Value::Method(const Value& receiver, std::string_view name) {
  Value value = Of(List{receiver, String(name)});
  value.kind_ = Kind::kMethod;
  return value;
}

Value Value::As(Flavor flavor, size_t identity) const {
  Value value = *this;
  value.flavor_ = flavor;
  value.bits_ = static_cast<int64_t>(identity);
  return value;
}

double Value::number() const {
  return is(Kind::kFloat) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
}

const MarkedText& Value::marked() const {
  static const MarkedText kEmpty;
  const bool has_text = is(Kind::kString) || is(Kind::kUndefined) || is(Kind::kFloat);
  if (!has_text || contents_ == nullptr) return kEmpty;
  return *static_cast<const MarkedText*>(contents_.get());
}

const List& Value::items() const {
  static const List kEmpty;
  return is(Kind::kList) || is(Kind::kMethod) ? *static_cast<const List*>(contents_.get()) : kEmpty;
}

const Dict& Value::entries() const {
  static const Dict kEmpty;
  return is(Kind::kDict) ? *static_cast<const Dict*>(contents_.get()) : kEmpty;
}

const Value& Value::operator[](std::string_view key) const {
  static const Value kUndefined;
  const Value* found = Find(entries(), key);
  return found != nullptr ? *found : kUndefined;
}

bool Value::truth() const {
  if (flavor_ == Flavor::kGenerator) return true;
  if (is_number()) return number() != 0;
  if (is(Kind::kString)) return !text().empty();
  if (is(Kind::kList) || is(Kind::kDict)) return !items().empty() || !entries().empty();
  return !is_absent();
}

bool operator==(const Value& a, const Value& b) {
  if (a.is_integral() && b.is_integral()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.is(Kind::kString) && b.is(Kind::kString)) return a.text() == b.text();
  if (a.kind() != b.kind() || a.flavor() != b.flavor()) return false;
  return a.integer() == b.integer() && a.items() == b.items() &&
         SameEntries(a.entries(), b.entries());
}

const Value* Find(const Dict& dict, const Value& key) {
  for (const auto& [candidate, value] : dict) {
    if (candidate == key) return &value;
  }
  return nullptr;
}

const Value* Find(const Dict& dict, std::string_view key) {
  for (const auto& [candidate, value] : dict) {
    if (candidate.is(Kind::kString) && candidate.text() == key) return &value;
  }
  return nullptr;
}

void Set(Dict& dict, const Value& key, Value value) {
  for (auto& entry : dict) {
    if (entry.first == key) {
      entry.second = std::move(value);
      return;
    }
  }
  dict.emplace_back(key, std::move(value));
}

const char* Describe(Kind kind) {
  constexpr std::array kNames = {"an undefined value",
                                 "none",
                                 "a boolean",
                                 "an integer",
                                 "a float",
                                 "a string",
                                 "a list",
                                 "a mapping",
                                 "a namespace",
                                 "a macro",
                                 "a method"};
  return kNames[static_cast<size_t>(kind)];
}

Value Trusting(const Value& value) {
  if (value.is(Kind::kString)) return Value::String(Trusted(value.text()));
  List items;
  for (const Value& item : value.items()) items.push_back(Trusting(item));
  if (value.is(Kind::kList)) return Value::Of(std::move(items));
  Dict entries;
  for (const auto& [key, item] : value.entries())
    entries.emplace_back(Trusting(key), Trusting(item));
  return value.is(Kind::kDict) ? Value::Of(std::move(entries)) : value;
}

MarkedText ToMarkedText(const Value& value) {
  if (value.is(Kind::kString)) return value.marked();
  MarkedText text;
  if (!value.is(Kind::kUndefined)) AppendRepr(value, text);
  return text;
}

std::string ToString(const Value& value) { return std::string(ToMarkedText(value).view()); }

std::string Repr(const Value& value) {
  MarkedText repr;
  AppendRepr(value, repr);
  return std::string(repr.view());
}

std::string Hex(uint32_t number, int digits) {
  std::string text(digits, '0');
  for (int i = digits - 1; i >= 0; --i, number /= 16) text[i] = "0123456789abcdef"[number % 16];
  return text;
}

}  // namespace hvm::text
