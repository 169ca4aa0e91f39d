// Runs a kernel's grid on the calling thread, a cluster at a time, with a fibre for each GPU
// thread. A warp runs as far as it can before another starts, so a missing barrier always shows.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/fake_cuda/thread.h"

namespace fake_cuda {

struct Grid {
  Entry entry = nullptr;
  std::vector<long> arguments;
  int64_t blocks = 1;
  int cluster_blocks = 1;
  int threads = 1;
  int64_t shared_bytes = 0;
};

// Calls `on_wait` when the first thread waits for the kernel before. Throws Failure if a thread
// faults or the threads deadlock. One grid may run at a time.
void Run(const Grid& grid, const std::function<void()>& on_wait);

}  // namespace fake_cuda
