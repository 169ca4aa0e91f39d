// Operators that make a tensor from pieces.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// "concat". Attribute: "axis" (int64_t, not negative).
ir::Value* Concat(const std::vector<ir::Value*>& parts, int axis);

// "pad": x within a border of `fill`, which has one element. Each axis has an entry in `before` and
// in `after`; a negative one crops. Operands: x and fill. Attributes: "before" and "after" (Shape).
ir::Value* Pad(ir::Value* x, const ir::Shape& before, const ir::Shape& after, ir::Value* fill);

// "extend": a view of x with a border that repeats its own elements.
enum class Border : uint8_t { kEdge, kReflect, kWrap };
ir::Value* Extend(ir::Value* x, const ir::Shape& before, const ir::Shape& after, Border border);

}  // namespace hvm::ops
