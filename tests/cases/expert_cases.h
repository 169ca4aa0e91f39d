// Mixtures of experts: routing, both gathered matmuls and the weighted sum.
#pragma once

#include <vector>

#include "tests/cases/cases.h"

namespace hvm::cases {

std::vector<Case> ExpertCases();

}  // namespace hvm::cases
