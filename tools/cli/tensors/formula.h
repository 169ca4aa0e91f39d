// The sizes that a file gives as text, such as "2*batch*(length + 1)" or "min(n, 64)/8".
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace hvm::cli {

using Sizes = std::map<std::string, int64_t>;

// Empty if the text is no formula in these symbols, or its value overflows. A symbol's name may
// hold any characters, so the longest name that fits is taken.
std::optional<int64_t> Evaluate(std::string_view formula, const Sizes& sizes);

}  // namespace hvm::cli
