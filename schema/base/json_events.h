// Reads JSON that comes from outside, for a caller that builds a tree of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace hvm {

// These bound the memory that a text's tree takes.
struct JsonLimits {
  size_t depth = 64;
  // Strings, keys, lists and objects, each of which takes an allocation.
  size_t parts = size_t{1} << 23;
  // The members of all the lists and objects.
  size_t members = size_t{1} << 23;
};

// Receives each value as it ends, so a container comes after its members. Text is valid UTF-8, and
// lasts only for the call.
class JsonEvents {
 public:
  virtual ~JsonEvents() = default;

  virtual void Null() = 0;
  virtual void Bool(bool truth) = 0;
  virtual void Integer(int64_t integer) = 0;
  virtual void Unsigned(uint64_t integer) = 0;  // Above INT64_MAX.
  // Any other number, be it an integer of more than 64 bits.
  virtual void Number(double nearest, std::string_view spelling) = 0;
  virtual void String(std::string_view text) = 0;
  virtual void Key(std::string_view text) = 0;
  virtual void Array(size_t items) = 0;
  virtual void Object(size_t members) = 0;  // A repeated key counts each time.
};

// Skips a byte-order mark. Refuses text that is malformed or exceeds `limits`, in a sentence about
// `what`.
absl::Status ReadJsonEvents(std::string_view text, std::string_view what, const JsonLimits& limits,
                            JsonEvents& events);

}  // namespace hvm
