// Where a model's inputs come from: the user's files, or a seeded generator.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hvm/hvm.hpp"
#include "tools/cli/tensors/array.h"
#include "tools/cli/tensors/dims.h"

namespace hvm::cli {

// Each argument is FILE.npz or NAME=FILE.npy. An array of the right kind but the wrong width, such
// as NumPy's default float64, is converted, with a remark. Names and shapes are left for the
// runtime to check.
absl::StatusOr<NamedArrays> ReadInputs(const Model& model,
                                       const std::vector<std::string>& arguments);

// The same values at every call. Floats are standard normal, u8 covers its range as pixels do, and
// the other types are 0 or 1, which suits masks and indices alike.
absl::StatusOr<NamedArrays> SampleInputs(const Model& model, const std::vector<DimRange>& dims);

}  // namespace hvm::cli
