// Memory and threads for computing a large constant.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace hvm::ir {

// The bytes are not initialised.
std::shared_ptr<std::byte[]> AllocateLarge(size_t bytes);

// Calls work(begin, end) on parts of [0, count), side by side, in as many threads as computing so
// many `elements` is worth. An exception in any of them reaches the caller.
void ShareAmongThreads(int64_t count, int64_t elements,
                       const std::function<void(int64_t, int64_t)>& work);

}  // namespace hvm::ir
