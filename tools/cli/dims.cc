#include "tools/cli/dims.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace hvm::cli {

absl::StatusOr<DimRange> ParseDim(const std::string& text) {
  const auto refuse = [&](const char* expected) {
    return absl::InvalidArgumentError(absl::StrFormat("found '%s'; expected %s", text, expected));
  };
  constexpr char kForms[] = "NAME=N or NAME=MIN:MAX[:TYPICAL], in whole numbers from 0 up";

  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos) return refuse(kForms);
  std::vector<int64_t> sizes;
  for (const absl::string_view size : absl::StrSplit(text.substr(equals + 1), ':')) {
    if (!absl::SimpleAtoi(size, &sizes.emplace_back()) || sizes.back() < 0) return refuse(kForms);
  }
  if (sizes.size() > 3) return refuse(kForms);

  DimRange range{text.substr(0, equals), sizes[0], sizes[sizes.size() > 1 ? 1 : 0]};
  if (range.min > range.max) return refuse("MIN to be at most MAX");
  if (sizes.size() == 3) {
    if (sizes[2] < range.min || sizes[2] > range.max) return refuse("TYPICAL between MIN and MAX");
    range.typical = sizes[2];
  }
  return range;
}

}  // namespace hvm::cli
