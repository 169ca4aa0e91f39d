// Reads JSON that comes from outside, for a caller that builds a tree of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "schema/base/json_extent.h"

namespace hvm {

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
