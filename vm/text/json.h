// Values from and to JSON text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "vm/text/value.h"

namespace hvm::text {

// Skips a byte-order mark. Of a repeated key, keeps the first place and the last value.
absl::StatusOr<Value> ParseJson(std::string_view text);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

// Fails once the text is longer than `limit`.
absl::StatusOr<std::string> WriteJson(const Value& value, const JsonStyle& style, size_t limit);

}  // namespace hvm::text
