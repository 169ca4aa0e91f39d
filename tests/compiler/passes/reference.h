// What a graph means, found with no pass, no fusion and no kernel: each node is evaluated by its
// definition, one after the other.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::test {

using Sizes = std::map<ir::Dim, int64_t, ir::DimOrder>;  // Of symbols.
using Constants = std::vector<ir::ConstantPtr>;

// Floats are multiples of 1/64 in [-1, 1], which every float type holds. Integers are 0 to 3.
ir::ConstantPtr RandomTensor(const ir::TensorType& type, uint32_t seed);
Constants RandomInputs(const ir::Graph& graph, const Sizes& sizes, uint32_t seed);

Constants RunReference(const ir::Graph& graph, const Sizes& sizes, const Constants& inputs);

// Describes the first difference in type or value, or is empty. Floats may differ by `tolerance`
// times the largest expected magnitude, or times 1 if that is more.
std::string FindDifference(const Constants& actual, const Constants& expected, double tolerance);

}  // namespace hvm::test
