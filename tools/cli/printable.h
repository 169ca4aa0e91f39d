// Sizes and names as they are shown to people.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace hvm::cli {

// "312 bytes", "41.5 kB", "218.9 MB".
inline std::string ByteText(uint64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (count >= 1e9) return absl::StrFormat("%.2f GB", count / 1e9);
  if (count >= 1e6) return absl::StrFormat("%.1f MB", count / 1e6);
  if (count >= 1e3) return absl::StrFormat("%.1f kB", count / 1e3);
  return absl::StrFormat("%d bytes", bytes);
}

// `text` on one line, with nothing in it that a terminal would obey.
inline std::string Printable(const std::string& text) {
  std::string printable;
  for (const char c : text) {
    printable += absl::ascii_iscntrl(c) ? absl::StrFormat("\\x%02x", c) : std::string(1, c);
  }
  return printable;
}

// UTF-8 `text` with its lines and tabs, and nothing else that a terminal would obey. Each other
// control character is spelled as in JSON, so JSON stays JSON, but a carriage return is left out.
inline std::string Inert(const std::string& text) {
  std::string inert;
  for (size_t i = 0; i < text.size(); ++i) {
    // U+0080 to U+009F, of which one starts an escape sequence as ESC [ does.
    const bool is_c1 = text[i] == '\xc2' && (text[i + 1] & 0xe0) == 0x80;
    const char c = text[is_c1 ? ++i : i];
    if (c == '\r') continue;
    const bool is_control = is_c1 || (absl::ascii_iscntrl(c) && c != '\n' && c != '\t');
    inert += is_control ? absl::StrFormat("\\u%04x", c & 0xff) : std::string(1, c);
  }
  return inert;
}

}  // namespace hvm::cli
