#include "vm/device/cpu/host_limits.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace hvm::vm::cpu {

int AvailableCores() {
  cpu_set_t set;
  int64_t cores = sched_getaffinity(0, sizeof(set), &set) == 0
                      ? CPU_COUNT(&set)
                      : std::thread::hardware_concurrency();
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t HostMemoryBytes(const std::string& limit_file) {
  struct sysinfo machine = {};
  sysinfo(&machine);
  const int64_t total = static_cast<int64_t>(machine.totalram) * machine.mem_unit;
  int64_t limit = 0;
  return std::ifstream(limit_file) >> limit ? std::min(total, limit) : total;
}

int64_t SwapBytes() {
  struct sysinfo machine = {};
  sysinfo(&machine);
  return static_cast<int64_t>(machine.totalswap) * machine.mem_unit;
}

int64_t AllocatableBytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  int64_t data = 0;
  int64_t other = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> other >> other >> other >> data;
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto limit = [](auto resource) {
    rlimit limits = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limits);
    return static_cast<int64_t>(std::min<rlim_t>(limits.rlim_cur, INT64_MAX));
  };
  return std::max<int64_t>(
      std::min({HostMemoryBytes() - resident * page, limit(RLIMIT_DATA) - data * page,
                limit(RLIMIT_AS) - mapped * page}),
      0);
}

}  // namespace hvm::vm::cpu
