// Matches a caller's tensors with a model's signature by name.
#pragma once

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "schema/program.h"
#include "vm/tensor.h"

namespace hvm::vm {

// Sets `matches[i]` to the tensor named as `specs[i]` is, or to null. Checks each one's type, rank
// and constant dimensions. `role` is "input" or "output".
absl::Status MatchByName(const char* role, const std::vector<schema::TensorSpec>& specs,
                         std::span<const TensorView> tensors,
                         std::vector<const TensorView*>& matches);

// Fails, naming them all, if any input has no match.
absl::Status CheckNoneMissing(const std::vector<schema::TensorSpec>& inputs,
                              const std::vector<const TensorView*>& matches);

}  // namespace hvm::vm
