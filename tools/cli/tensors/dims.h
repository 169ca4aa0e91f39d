// The values of --dim, and the shapes that they give a model's inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/program.h"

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

using Shape = std::vector<int64_t>;

// Each of `dims` is one size. A symbol that they leave out takes its typical size.
absl::StatusOr<std::vector<Shape>> InputShapes(const schema::Signature& signature,
                                               const std::vector<DimRange>& dims);

}  // namespace hvm::cli
