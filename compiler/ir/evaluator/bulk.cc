#include "compiler/ir/evaluator/bulk.h"

#include <sys/mman.h>

#include <algorithm>
#include <future>
#include <thread>
#include <vector>

namespace hvm::ir {

// Faulting a large weight in by small pages takes longer than computing it.
std::shared_ptr<std::byte[]> AllocateLarge(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  auto memory = std::make_shared_for_overwrite<std::byte[]>(bytes);
  void* start = memory.get();
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr) {
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return memory;
}

void ShareAmongThreads(int64_t count, int64_t elements,
                       const std::function<void(int64_t, int64_t)>& work) {
  constexpr int64_t kElementsForThread = int64_t{4} << 20;
  constexpr int64_t kMaxThreads = 8;
  const int64_t cores = std::clamp<int64_t>(std::thread::hardware_concurrency(), 1, kMaxThreads);
  const int64_t threads = std::clamp<int64_t>(elements / kElementsForThread, 1, cores);
  std::vector<std::future<void>> others;
  for (int64_t i = 1; i < threads; ++i) {
    others.push_back(
        std::async(std::launch::async, work, count * i / threads, count * (i + 1) / threads));
  }
  work(0, count / threads);
  for (std::future<void>& other : others) other.get();
}

}  // namespace hvm::ir
