// How vocabularies spell bytes and spaces, which encoding and decoding must agree on.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "vm/text/tokenizer/settings.h"

namespace hvm::text {

// The character for each byte in a byte-level vocabulary: a visible Latin-1 character stands for
// itself, and the others take the characters from U+0100 on.
inline constexpr std::array<char32_t, 256> kByteLevelAlphabet = [] {
  std::array<char32_t, 256> alphabet{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    alphabet[byte] = visible ? byte : spare++;
  }
  return alphabet;
}();

// SentencePiece's way: a visible mark for each space, and one before the text.
struct Metaspace {
  enum class Prepend : uint8_t { kAlways, kFirst, kNever };

  explicit Metaspace(const Settings& settings) : mark(settings["replacement"].Text()) {
    if (CountCharacters(mark) != 1) settings["replacement"].Fail("expected one character");
    const Settings setting = settings["prepend_scheme"];
    const std::string scheme = setting.Text("always");
    if (scheme == "never" || !settings["add_prefix_space"].Flag(true)) {
      prepend = Prepend::kNever;
    } else if (scheme == "first") {
      prepend = Prepend::kFirst;
    } else if (scheme != "always") {
      setting.Refuse(Quoted(scheme));
    }
  }

  std::string mark;
  Prepend prepend = Prepend::kAlways;
};

}  // namespace hvm::text
