// What a launch has to do, whatever its schedule. A profile divides these by the time that it took.
#pragma once

#include "compiler/ir/dim.h"
#include "compiler/lower/lower.h"

namespace hvm::lower {

// The multiplications and additions of the group's matmul, convolution or attention.
ir::Dim Flops(const fusion::Group& group);

// The bytes of the launch's arguments, each counted once. Of a table that it only looks into, and
// of a decoder's state, only what it needs counts. `is_last` says that it ends its variant.
ir::Dim TouchedBytes(const Step& step, const codegen::Launch& launch, bool is_last);

}  // namespace hvm::lower
