// A value that is stored in f16 although the model declares a wider type may not fit. The kernel
// that rounds it then fails the run, because what follows could turn the infinity into a plausible
// number. An infinity that the model itself computes is no overflow.
#pragma once

#include <string>

#include "compiler/fusion/fused.h"

namespace hvm::codegen {

bool IsNarrowedToF16(const ir::Value& value);

// Whether `element` is known to fit f16, as the greatest of several f16 operands is.
bool FitsF16(const fusion::Fused& fused, const ir::Expr& element);

// Whether `element` can make an infinity of ordinary activations, as a mask or a logarithm can.
bool MakesInfinities(const fusion::Fused& fused, const ir::Expr& element);

// What a run fails with if the result of `group` overflows.
std::string OverflowMessage(const fusion::Group& group);

}  // namespace hvm::codegen
