// How much memory the process can fill before the system kills it.
#pragma once

#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

namespace hvm::vm::cpu {

// The machine's memory, or the control group's limit in `limit_file` if that is less.
inline int64_t HostMemoryBytes(const std::string& limit_file = "/sys/fs/cgroup/memory.max") {
  struct sysinfo machine = {};
  sysinfo(&machine);
  const int64_t total = static_cast<int64_t>(machine.totalram) * machine.mem_unit;
  int64_t limit = 0;
  return std::ifstream(limit_file) >> limit ? std::min(total, limit) : total;
}

}  // namespace hvm::vm::cpu
