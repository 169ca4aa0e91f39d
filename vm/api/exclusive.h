// Enforces that executors and encoders serve one thread at a time, in the process that made them.
#pragma once

#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "hvm/hvm.h"
#include "schema/base/c_abi.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/process.h"

namespace hvm::vm {

// A handle derives from this, and has a `kName`.
struct ExclusiveHandle {
  HomeProcess home;
  std::atomic<bool> is_in_use = false;
};

// As c_abi::Guarded, with `handle` to itself while `body` runs.
template <typename Handle, typename Body>
hvm_error* Exclusively(Handle* handle, const Body& body) {
  return c_abi::Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(c_abi::CheckNotNull(handle, Handle::kName));
    HVM_RETURN_IF_ERROR(handle->home.Check(Handle::kName));
    if (handle->is_in_use.exchange(true, std::memory_order_acquire)) {
      return Invalid("another thread is using this ", Handle::kName, "; make one for each thread");
    }
    const absl::Cleanup leave = [&] { handle->is_in_use.store(false, std::memory_order_release); };
    return body();
  });
}

}  // namespace hvm::vm
