// How much of the machine this process may use.
#pragma once

#include <cstdint>
#include <string>

namespace hvm::vm::cpu {

// Given its affinity and its control group's quota.
int AvailableCores();

// The machine's memory, or the control group's limit in `limit_file` if that is less. A process
// that fills more is swapped or killed.
int64_t HostMemoryBytes(const std::string& limit_file = "/sys/fs/cgroup/memory.max");
int64_t SwapBytes();
// What this process may yet allocate and fill, given that and its `ulimit -d` and `ulimit -v`.
int64_t AllocatableBytes();

}  // namespace hvm::vm::cpu
