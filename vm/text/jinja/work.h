// Counts what a rendering does, in steps that each take about as long and at most 64 bytes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "vm/text/value.h"

namespace hvm::text::jinja {

// Once the steps are used up, an operation may stop short with any result: the renderer checks
// after each, and fails.
class Work {
 public:
  // These say whether there are steps left.
  bool Spend(size_t steps);
  // For copying or searching text.
  bool Scan(std::string_view text) { return Spend(text.size() / kBytesPerStep); }
  bool Scan(const MarkedText& text) {
    return Spend((text.size() + text.mark_bytes()) / kBytesPerStep);
  }
  // For making a string, a list or a mapping, or going through one.
  bool Scan(const Value& value) {
    return Scan(value.marked()) && Spend(value.items().size() + value.entries().size());
  }
  // For what is done to a value's text a character at a time, at any depth.
  bool Spell(const Value& value) { return Spend(value.weight() / kSpelledBytesPerStep); }

  absl::Status status() const;

  // Filters such as `map` call others by name, which no expression's depth shows.
  absl::Status EnterBuiltin();
  void LeaveBuiltin() { --builtin_depth_; }

  // A second reading of a generator is an error: it would give what Jinja's laziness had left.
  Value Generator(const Value& list);
  absl::Status Read(const Value& sequence);

  // The functions of value.h, counted.
  bool Equal(const Value& a, const Value& b);
  const Value* Find(const Dict& dict, const Value& key);
  const Value* Find(const Dict& dict, std::string_view key);
  void Set(Dict& dict, const Value& key, Value value);
  MarkedText ToMarkedText(const Value& value);
  std::string ToString(const Value& value) { return std::string(ToMarkedText(value).view()); }

 private:
  static constexpr size_t kBytesPerStep = 64;
  static constexpr size_t kSpelledBytesPerStep = 8;

  size_t spent_ = 0;
  int builtin_depth_ = 0;
  std::vector<bool> generators_read_;
};

}  // namespace hvm::text::jinja
