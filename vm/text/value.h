// The data of JSON files and of templates, which behaves as Python's does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "vm/text/marked_text.h"

namespace hvm::text {

class Value;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;  // Distinct keys, in order of insertion.

// Whoever builds values from outside input keeps to this, so that recursion over them is safe.
inline constexpr int kMaxValueDepth = 128;

// Immutable, and cheap to copy.
class Value {
 public:
  enum class Kind : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kFloat,
    kString,
    kList,
    kDict,
    kNamespace,
    kMacro,
    kMethod,
  };

  // Which of Python's types a list stands for, a dict's three views among them. A string is kSafe
  // if it stands for Jinja's Markup, which escapes for HTML what is added to it.
  enum class Flavor : uint8_t { kList, kTuple, kGenerator, kKeys, kValues, kItems, kSafe };

  Value() = default;
  // `name` is what was looked for, for a later error.
  static Value Undefined(std::string name);
  static Value None();
  static Value Bool(bool truth);
  static Value Integer(int64_t integer);
  // `digits` keeps the spelling of an integer that is too large to be one here.
  static Value Float(double number, std::string digits = {});
  static Value String(std::string_view text);  // Untrusted.
  static Value String(MarkedText text);
  static Value Of(List items);
  static Value Of(Dict entries);
  // A namespace or macro: an index into a table of the renderer's, so that values form no cycle.
  static Value Handle(Kind kind, size_t index);
  // Its items are the receiver and the method's name.
  static Value Method(const Value& receiver, std::string_view name);

  // The same value in another flavor. A generator's `identity` is its integer.
  Value As(Flavor flavor, size_t identity = 0) const;

  Flavor flavor() const { return flavor_; }
  // Generators and views are not.
  bool is_indexed() const { return flavor_ <= Flavor::kTuple || is_safe(); }
  bool is_safe() const { return flavor_ == Flavor::kSafe; }
  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_absent() const { return is(Kind::kUndefined) || is(Kind::kNone); }
  bool is_integral() const { return is(Kind::kBool) || is(Kind::kInteger); }
  bool is_number() const { return is_integral() || is(Kind::kFloat); }

  // Each is zero or empty for a value of another kind.
  int64_t integer() const { return is(Kind::kFloat) ? 0 : bits_; }
  double number() const;
  std::string_view text() const { return marked().view(); }
  const MarkedText& marked() const;
  const List& items() const;
  const Dict& entries() const;

  // A dict's value for a key, or undefined.
  const Value& operator[](std::string_view key) const;

  bool truth() const;
  int depth() const { return depth_; }
  // Roughly the bytes that it would take if nothing in it were shared. Saturates.
  size_t weight() const { return weight_; }

  friend bool operator==(const Value& a, const Value& b);

 private:
  Value(Kind kind, int64_t bits) : kind_(kind), bits_(bits) {}
  static Value WithText(Kind kind, MarkedText text);
  void Include(const Value& part);

  Kind kind_ = Kind::kUndefined;
  Flavor flavor_ = Flavor::kList;
  uint16_t depth_ = 0;
  uint32_t weight_ = sizeof(Value);
  int64_t bits_ = 0;
  std::shared_ptr<const void> contents_;
};

using Kind = Value::Kind;
using Flavor = Value::Flavor;

const Value* Find(const Dict& dict, const Value& key);
const Value* Find(const Dict& dict, std::string_view key);
void Set(Dict& dict, const Value& key, Value value);

// For errors: "a string", "none".
const char* Describe(Kind kind);

// The value with all its strings trusted.
Value Trusting(const Value& value);

// Python's str and repr. Undefined is the empty string. What comes from no string is trusted.
MarkedText ToMarkedText(const Value& value);
std::string ToString(const Value& value);
std::string Repr(const Value& value);

// `digits` lower-case hexadecimal digits.
std::string Hex(uint32_t number, int digits);

}  // namespace hvm::text
