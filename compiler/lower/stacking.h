// The memory plan's one choice: which of two buffers that are alive together lies below the other.
#pragma once

#include <vector>

#include "compiler/lower/memory_plan.h"

namespace hvm::lower {

struct Stacking {
  std::vector<int> order;               // Each buffer comes after those below it.
  std::vector<std::vector<int>> below;  // Of each buffer, in that order.
};

// Packs the buffers greedily at a small, a typical and a large shape, and keeps the stacking that
// wastes the least over all three.
Stacking ChooseStacking(const std::vector<Buffer>& buffers);

}  // namespace hvm::lower
