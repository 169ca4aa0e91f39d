// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace hvm::text::jinja {

struct Token {
  enum Type : uint8_t { kText, kName, kString, kNumber, kSymbol, kEnd };

  Type type;
  std::string text;  // The delimiters of tags are symbols, without their - or +.
  int line;
};

// The last token is kEnd.
absl::StatusOr<std::vector<Token>> Lex(std::string_view source);

}  // namespace hvm::text::jinja
