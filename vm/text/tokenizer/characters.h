// Characters as the `tokenizers` library classes them. Its tables stop at Unicode 9 or earlier, and
// models were trained on the ids that they give, so the system's newer tables will not do.
#pragma once

#include <string>
#include <string_view>

#include "vm/text/unicode.h"

namespace hvm::text {

// This includes ASCII's symbols, such as `$`.
bool IsPunctuation(char32_t code);
// Controls other than tabs and line ends, format characters, private use and U+FFFD.
bool IsUnprintable(char32_t code);
bool IsIdeograph(char32_t code);
bool IsMark(char32_t code);
bool IsNonspacingMark(char32_t code);

// A character that is newer than Unicode 9 stays as it is, and no mark moves past it.
std::string NormalizeAsUnicode9(std::string_view text, NormalForm form);

}  // namespace hvm::text
