// The discrete Fourier transform. A last axis of 2 holds the parts of a complex number.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::ops {

// Of each of x [rows, n, 2], in n log n steps for any n, also one that varies. `inverse` takes the
// other sign in the exponent, and divides by n. x is f32 or f64.
ir::Value* Dft(ir::Value* x, bool inverse);

// The conjugate of each complex number.
ir::Value* Conjugate(ir::Value* x);

}  // namespace hvm::ops
