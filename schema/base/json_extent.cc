#include "schema/base/json_extent.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"

namespace hvm {
namespace {

JsonLimits MeasureJson(std::string_view text, size_t max_depth) {
  JsonLimits found = {0, 0, 0, 0};
  std::vector<size_t> keys(max_depth + 1);  // Of the object that is open at each depth.
  size_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      ++found.parts;
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      ++found.parts;
      found.depth = std::max(found.depth, ++depth);
      keys[std::min(depth, max_depth)] = 0;
    } else if ((c == ']' || c == '}') && depth > 0) {
      ++found.members;
      --depth;
    } else if (c == ',') {
      ++found.members;
    } else if (c == ':') {
      found.keys = std::max(found.keys, ++keys[std::min(depth, max_depth)]);
    }
  }
  return found;
}

}  // namespace

std::optional<std::string> FindExcess(std::string_view text, const JsonLimits& limits) {
  const JsonLimits found = MeasureJson(text, limits.depth);
  const auto excess = [&](const char* before, size_t JsonLimits::* measure, const char* after) {
    return absl::StrCat(before, found.*measure, after, ", but the limit is ", limits.*measure);
  };
  if (found.depth > limits.depth) {
    return excess("is nested too deeply: its JSON has ", &JsonLimits::depth, " levels");
  }
  if (found.keys > limits.keys) return excess("has a JSON object of ", &JsonLimits::keys, " keys");
  if (found.parts > limits.parts) {
    return excess("has ", &JsonLimits::parts, " JSON strings, lists and objects");
  }
  if (found.members > limits.members) return excess("has ", &JsonLimits::members, " JSON values");
  return std::nullopt;
}

}  // namespace hvm
