// The values of --dim.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace hvm::cli {

// The sizes that a named dimension may take, both ends included.
struct DimRange {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
  std::optional<int64_t> typical;
};

// Takes NAME=N, NAME=MIN:MAX or NAME=MIN:MAX:TYPICAL. The name may itself contain '=' or ':'.
absl::StatusOr<DimRange> ParseDim(const std::string& text);

}  // namespace hvm::cli
