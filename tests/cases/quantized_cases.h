// Matmuls with quantised weights, whose oracles multiply by the weights that the codes stand for.
#pragma once

#include <vector>

#include "compiler/weights/format.h"
#include "tests/cases/cases.h"

namespace hvm::cases {

// `weight`, [k, n], after it has been quantised. Only the codes come from the compiler.
oracle::Array Dequantized(const oracle::Array& weight, const weights::Format& format);

// x[m, k] * w[k, n] + residual[m, n], at each of `rows`.
Case QuantizedLinear(std::string name, const weights::Format& format, std::vector<DType> dtypes,
                     const ir::Dim& m, int64_t k, int64_t n, const std::vector<int64_t>& rows);

std::vector<Case> QuantizedCases();

}  // namespace hvm::cases
