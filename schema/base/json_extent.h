// How much a JSON text would take once parsed, so that a reader can refuse it beforehand.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hvm {

struct JsonLimits {
  size_t depth = 64;
  size_t keys = SIZE_MAX;  // Of one object.
  // Strings, keys, lists and objects, each of which takes an allocation.
  size_t parts = size_t{1} << 23;
  // The members of all the lists and objects.
  size_t members = size_t{1} << 23;
};

// The rest of a sentence about `text`, such as "is nested too deeply: ...", if it exceeds a limit.
// Does not check the syntax.
std::optional<std::string> FindExcess(std::string_view text, const JsonLimits& limits);

}  // namespace hvm
