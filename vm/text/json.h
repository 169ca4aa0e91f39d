// Values from and to JSON text.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "vm/text/value.h"

namespace hvm::text {

// Of a repeated key, keeps the first place and the last value. An error is a sentence about `what`.
absl::StatusOr<Value> ParseJson(std::string_view text, std::string_view what);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<MarkedText> indent;
  MarkedText item_separator = Trusted(", ");
  MarkedText key_separator = Trusted(": ");
};

// Fails once the text is longer than `limit`. Strings keep their marks, and the syntax is trusted.
absl::StatusOr<MarkedText> WriteJson(const Value& value, const JsonStyle& style, size_t limit);

}  // namespace hvm::text
