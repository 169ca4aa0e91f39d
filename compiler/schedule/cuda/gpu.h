// What schedules need to know of a GPU, and what all their launches have in common.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/codegen/problem_writer.h"
#include "compiler/schedule/schedule.h"

namespace hvm::schedule::cuda {

// The most blocks that every GPU with clusters allows in one.
inline constexpr int kMaxCluster = 8;

// As in warp_product.cuh.
enum class Core : uint8_t { kFma, kMma, kWarpgroupMma };
const char* CoreName(Core core);

inline int64_t CeilDiv(int64_t whole, int64_t part) { return (whole + part - 1) / part; }

// A row of the hardware table: a common GPU of one architecture. Others of that architecture differ
// in size and speed, so only `shared_limit` may affect a result.
struct Hardware {
  int sm;
  int multiprocessors;
  double megahertz;
  double gigabytes_per_second;  // That reads of its memory achieve.
  // Multiply-adds in a cycle on a multiprocessor: by mma.sync on f16 with f32 sums, and in f32.
  int mma_rate;
  int fma_rate;
  int64_t shared_limit;  // For one block.
};

struct Gpu : Hardware {
  explicit Gpu(const Target& target);

  // How many such blocks one multiprocessor holds.
  int Resident(int threads, int registers, int64_t shared_bytes) const;
  // The count of the GPU that runs the program, by which a persistent kernel sizes its grid.
  ir::Dim DeviceMultiprocessors() const;

  // Cost models count a multiprocessor's cycles, with constants fitted on an H100.
  double Microseconds(double cycles) const { return cycles / megahertz; }
  double MemoryCycles(double bytes) const {
    return bytes / (1000 * gigabytes_per_second / megahertz);
  }
  // How many times an H100's cycles this core's products take.
  double Slowdown(Core core) const;

  bool mma;
  bool tf32;  // Allowed, and there.
  bool clusters;
  bool dependent_launch;
  bool warpgroup_mma;
};

struct Geometry {
  ir::Dim blocks;
  int threads;
  int64_t shared_bytes = 0;
  int resident = 1;  // The compiler leaves registers for this many blocks.
  int cluster = 1;
  bool spread = false;  // Whether one block keeps a multiprocessor busy, so that two take longer.
};

// Finishes `writer` as a launch of `call`, from the template in `header`.
Launch FinishLaunch(codegen::ProblemWriter& writer, const std::string& header,
                    const std::string& call, const Geometry& geometry, const Gpu& gpu,
                    Schedule& schedule);

// Adds a method for Fill to read tiles of `element` through: by address if it can be.
void AddTileReader(codegen::ProblemWriter& writer, const fusion::Fused& fused,
                   const std::string& name, const ir::Shape& extents, const fusion::Reader& read,
                   DType element);

// The two-byte type that all of these are read from, or else f32.
DType CommonElement(const fusion::Fused& fused, const std::vector<int>& operands);

}  // namespace hvm::schedule::cuda
