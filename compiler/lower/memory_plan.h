// Lays out buffers whose sizes are symbolic in one block of memory.
//
// The planner fixes only which buffers lie below which, and each offset is the highest end of those
// below it. So buffers that are alive together never overlap, at any shape, and a small input takes
// a small block.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/ir/dim.h"

namespace hvm::lower {

inline constexpr int64_t kBufferAlignment = 256;

struct Buffer {
  ir::Dim bytes;
  int first = 0;  // The steps at which it is alive, both included.
  int last = 0;
};

struct MemoryPlan {
  // A symbol that stands for the largest of several values, which may mention earlier maxima.
  // Nested calls of ir::Max would say the same, in expressions of exponential size.
  struct Maximum {
    ir::Dim symbol;
    std::vector<ir::Dim> values;
  };

  std::vector<Maximum> maxima;
  std::vector<ir::Dim> offsets;  // Of each buffer.
  ir::Dim bytes;
};

// The names of the maxima start with `prefix`.
MemoryPlan PlanMemory(const std::vector<Buffer>& buffers, const std::string& prefix);

}  // namespace hvm::lower
