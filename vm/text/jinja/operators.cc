#include "vm/text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::text::jinja {
namespace {

bool IsSequence(const Value& value) {
  return value.is(Kind::kString) || (value.is(Kind::kList) && value.is_indexed());
}

absl::Status Mismatch(std::string_view symbol, const Value& left, const Value& right) {
  if (left.is(Kind::kUndefined)) return Unexpected(left, "");
  if (right.is(Kind::kUndefined)) return Unexpected(right, "");
  return vm::Invalid("cannot apply ", Quoted(symbol), " to ", Describe(left.kind()), " and ",
                     Describe(right.kind()));
}

Result OnIntegers(std::string_view symbol, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflow = false;
  if (symbol == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (symbol == "**") {
    for (; b > 0 && !overflow; b /= 2) {
      if (b % 2 == 1) overflow = __builtin_mul_overflow(result, a, &result);
      if (b > 1) overflow |= __builtin_mul_overflow(a, a, &a);
    }
  } else if (a == INT64_MIN && b == -1) {
    overflow = true;
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "//" ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
  }
  if (overflow) return vm::Invalid("the result of ", Quoted(symbol), " does not fit in 64 bits");
  return Value::Integer(result);
}

double OnFloats(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return symbol == "%" ? remainder : std::round((a - remainder) / b);
}

// The renderer counts the copy, as part of the result.
MarkedText Joinable(Work& work, const Value& value) {
  return value.is(Kind::kString) ? value.marked() : work.ToMarkedText(value);
}

// Of two strings of which at least one is safe.
Result AddEscaped(Work& work, const Value& left, const Value& right) {
  static constexpr std::pair<std::string_view, std::string_view> kEntities[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  MarkedText sum;
  for (const Value* operand : {&left, &right}) {
    MarkedText text = operand->marked();
    for (const auto& [character, entity] : kEntities) {
      if (operand->is_safe() || !work.Spell(*operand)) break;
      HVM_RETURN_IF_ERROR(CheckSize(entity.size(), std::ranges::count(text.view(), character[0])));
      text = text.Replaced(character, {std::string(entity), Trust::kUntrusted});
    }
    sum.Append(text);
  }
  return Value::String(std::move(sum)).As(Flavor::kSafe);
}

// `part` is a piece of the string's own text.
Value Substring(const Value& string, std::string_view part) {
  return Value::String(string.marked().Part(part));
}

// Where each character starts, and then the end.
std::vector<uint32_t> CharacterStarts(Work& work, const Value& value) {
  std::vector<uint32_t> starts = {0};
  if (!value.is(Kind::kString) || !work.Spend(value.text().size() / 8)) return starts;
  for (std::string_view character : Characters(value.text())) {
    starts.push_back(starts.back() + character.size());
  }
  return starts;
}

Result Repeat(const Value& sequence, int64_t count) {
  if (count <= 0 || !sequence.truth()) count = 0;
  HVM_RETURN_IF_ERROR(CheckSize(sequence.weight() - sizeof(Value), count));
  MarkedText text;
  List items;
  const size_t length = count * sequence.text().size();
  if (length > 0) text = sequence.marked();
  while (text.size() < length) text.Append(text.Part(text.view().substr(0, length - text.size())));
  for (int64_t i = 0; i < count && sequence.is(Kind::kList); ++i) {
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  return (sequence.is(Kind::kString) ? Value::String(std::move(text)) : Value::Of(std::move(items)))
      .As(sequence.flavor());
}

absl::StatusOr<bool> Less(Work& work, const Value& a, const Value& b) {
  if (a.is_integral() && b.is_integral()) return a.integer() < b.integer();
  if (a.is_number() && b.is_number()) return a.number() < b.number();
  if (a.kind() != b.kind() || !IsSequence(a)) return Mismatch("<", a, b);
  if (a.is(Kind::kString))
    return work.Scan(a.text().substr(0, b.text().size())) && a.text() < b.text();
  const auto [left, right] = std::ranges::mismatch(
      a.items(), b.items(),
      [&](const Value& x, const Value& y) { return work.Spend(1) && work.Equal(x, y); });
  if (left != a.items().end() && right != b.items().end()) return Less(work, *left, *right);
  return right != b.items().end();
}

absl::StatusOr<bool> Contains(Work& work, const Value& whole, const Value& part) {
  if (whole.is(Kind::kDict)) return work.Find(whole.entries(), part) != nullptr;
  if (whole.is(Kind::kList) || whole.is(Kind::kUndefined)) {
    HVM_RETURN_IF_ERROR(work.Read(whole));
    return std::ranges::any_of(
        whole.items(), [&](const Value& item) { return !work.Spend(1) || work.Equal(item, part); });
  }
  if (!whole.is(Kind::kString) || !part.is(Kind::kString)) return Mismatch("in", part, whole);
  return work.Scan(whole) && Search(whole.text(), part.text()) != std::string_view::npos;
}

}  // namespace

absl::Status CheckSize(size_t bytes, size_t count) {
  if (count == 0 || bytes <= kMaxBytes / count) return absl::OkStatus();
  return vm::Invalid("the output or a value would have ",
                     absl::StrFormat("%.0f", 1.0 * bytes * count), " bytes, but the limit is ",
                     kMaxBytes >> 20, " MiB");
}

absl::Status Unexpected(const Value& found, const char* expected) {
  if (found.is(Kind::kUndefined)) {
    return vm::Invalid(found.text().empty() ? "a value" : Quoted(found.text()), " is undefined");
  }
  return vm::Invalid("expected ", expected, ", found ", Describe(found.kind()));
}

Result Calculate(Work& work, std::string_view symbol, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number() && symbol != "~") {
    if ((symbol[0] == '/' || symbol == "%") && !right.truth())
      return vm::Invalid("division by zero");
    const bool fraction = symbol == "/" || (symbol == "**" && right.number() < 0);
    if (left.is_integral() && right.is_integral() && !fraction) {
      return OnIntegers(symbol, left.integer(), right.integer());
    }
    return Value::Float(OnFloats(symbol, left.number(), right.number()));
  }
  if (symbol == "~" || (symbol == "+" && left.is(Kind::kString) && right.is(Kind::kString))) {
    if (symbol == "+" && (left.is_safe() || right.is_safe())) return AddEscaped(work, left, right);
    return Value::String(std::move(Joinable(work, left).Append(Joinable(work, right))));
  }
  if (symbol == "+" && left.is(Kind::kList) && right.is(Kind::kList)) {
    List items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return Value::Of(std::move(items)).As(left.is_indexed() ? left.flavor() : Flavor::kList);
  }
  if (symbol == "*" && IsSequence(left) && right.is_integral())
    return Repeat(left, right.integer());
  if (symbol == "*" && IsSequence(right) && left.is_integral())
    return Repeat(right, left.integer());
  return Mismatch(symbol, left, right);
}

absl::StatusOr<bool> Compare(Work& work, std::string_view symbol, const Value& left,
                             const Value& right) {
  if (symbol == "==" || symbol == "!=") return work.Equal(left, right) == (symbol == "==");
  if (symbol.ends_with("in")) {
    HVM_ASSIGN_OR_RETURN(const bool found, Contains(work, right, left));
    return found == (symbol == "in");
  }
  HVM_ASSIGN_OR_RETURN(const bool strictly,
                       symbol[0] == '<' ? Less(work, left, right) : Less(work, right, left));
  return strictly || (symbol.ends_with('=') && work.Equal(left, right));
}

Result Iterate(Work& work, const Value& sequence) {
  HVM_RETURN_IF_ERROR(work.Read(sequence));
  if (sequence.is(Kind::kList)) return sequence.As(Flavor::kList);
  List items;
  work.Scan(sequence);
  if (sequence.is(Kind::kString)) {
    HVM_RETURN_IF_ERROR(CheckSize(sizeof(Value), sequence.text().size()));
    work.Spend(sequence.text().size());
    for (std::string_view text : Characters(sequence.text()))
      items.push_back(Substring(sequence, text));
  } else if (sequence.is(Kind::kDict)) {
    for (const auto& entry : sequence.entries()) items.push_back(entry.first);
  } else if (!sequence.is(Kind::kUndefined)) {
    return Unexpected(sequence, "a list, a mapping or a string");
  }
  return Value::Of(std::move(items));
}

Result Item(Work& work, const Value& object, const Value& key) {
  if (object.is(Kind::kUndefined)) return Unexpected(object, "");
  if (const Value* found = work.Find(object.entries(), key)) return *found;
  if (IsSequence(object) && key.is_integral()) {
    const std::vector<uint32_t> starts = CharacterStarts(work, object);
    const int64_t size = std::ssize(starts) - 1 + std::ssize(object.items());
    const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) {
      return object.is(Kind::kList)
                 ? object.items()[index]
                 : Substring(object, FirstCharacter(object.text().substr(starts[index])))
                       .As(object.flavor());
    }
  }
  return Value::Undefined((key.is(Kind::kString) ? "" : "item ") + work.ToString(key));
}

Result Slice(Work& work, const Value& object, const Value& start, const Value& stop,
             const Value& step) {
  if (!IsSequence(object)) return Unexpected(object, "a list or a string to slice");
  for (const Value* bound : {&start, &stop, &step}) {
    if (!bound->is(Kind::kNone) && !bound->is_integral()) return Unexpected(*bound, "an integer");
  }
  const std::vector<uint32_t> starts = CharacterStarts(work, object);
  const int64_t size = std::ssize(starts) - 1 + std::ssize(object.items());
  const int64_t stride = step.is_absent() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) return vm::Invalid("a slice's step is zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto resolve = [&](const Value& bound, int64_t fallback) {
    if (bound.is_absent()) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), lowest, highest);
  };
  const int64_t end = resolve(stop, stride > 0 ? highest : lowest);
  MarkedText text;
  List items;
  for (int64_t i = resolve(start, stride > 0 ? lowest : highest); stride > 0 ? i < end : i > end;
       i += stride) {
    if (object.is(Kind::kString)) {
      text.Append(object.marked(), object.text().substr(starts[i], starts[i + 1] - starts[i]));
    } else {
      items.push_back(object.items()[i]);
    }
  }
  return (object.is(Kind::kString) ? Value::String(std::move(text)) : Value::Of(std::move(items)))
      .As(object.flavor());
}

}  // namespace hvm::text::jinja
