// A stack of weights, one for each expert. It is a constant like any other, but what is done to a
// matrix can be done to each of its parts in turn, so it is never in memory as floats all at once.
#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/constant.h"

namespace hvm::weights {

// Whether they have one type and, if they are quantised, one format.
bool AreAlike(const ir::Constant& a, const ir::Constant& b);

// The parts, which have one type, along a new first axis. They stay quantised if all are alike.
ir::ConstantPtr Stack(std::vector<ir::ConstantPtr> parts);
std::vector<ir::ConstantPtr> PartsOf(const ir::Constant& stack);

// A stack's first part, which is like all the others. Any other constant is its own.
ir::ConstantPtr FirstPart(const ir::ConstantPtr& weight);

// The stack of `change` of each part, or `change` of any other constant. It must make alike results
// of alike parts, and is called when they are needed, from any thread.
using ChangePart = std::function<ir::ConstantPtr(const ir::ConstantPtr&)>;
ir::ConstantPtr EachPart(const ir::ConstantPtr& weight, const ChangePart& change);

}  // namespace hvm::weights
