// Checks that a program is well formed, so that the interpreter and the tools can follow its
// indices without looking. It lives here so that the compiler can check what it is about to write.
#pragma once

#include "absl/status/status.h"
#include "schema/program.h"

namespace hvm::schema {

// Checks signatures, kernels, every operand's kind and range, that registers are written before
// they are read and outputs declared before the return on every path, and that no path runs off a
// function's end. What depends on shapes, such as a view's bounds, is left to the interpreter.
absl::Status Verify(const Program& program);

// Fails for a program from a later compiler that lists a feature which this version does not know.
// Such a program may have any instructions and types, so it can be neither verified nor followed.
absl::Status CheckFeaturesAreKnown(const Program& program);

}  // namespace hvm::schema
