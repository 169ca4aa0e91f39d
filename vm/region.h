// What the interpreter hands to a device: a straight run of launches and copies, with every size
// worked out. A region holds no address of the caller's, so it serves every run at its shapes.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace hvm::vm {

// An index into a run's table of base addresses. The inputs' slots follow the fixed ones, and the
// outputs' follow those.
using Slot = int32_t;
inline constexpr Slot kAbsoluteSlot = 0;  // Its base is 0: for integers and weights.
inline constexpr Slot kArenaSlot = 1;
inline constexpr Slot kStatusSlot = 2;
// The bases from here on can change from run to run. Those before are fixed for an executor's life.
inline constexpr Slot kFirstCallerSlot = 3;

// What kStatusSlot points to. Kernels and the host reach it at the same address.
struct StatusBlock {
  int32_t error = 0;  // The status word.
  uint64_t seed = 0;  // For random numbers.
  uint64_t draws = 0;
};

using Bases = std::span<const int64_t>;

struct Argument {
  Slot slot = kAbsoluteSlot;
  int64_t offset = 0;

  int64_t Resolve(Bases bases) const { return bases[slot] + offset; }
  bool is_callers() const { return slot >= kFirstCallerSlot; }
  bool operator==(const Argument&) const = default;
};

// A launch on a grid that is not empty, or a copy whose arguments are to, from and bytes.
struct Command {
  static constexpr int32_t kCopy = -1;

  int32_t kernel = kCopy;
  std::array<int64_t, 3> grid = {};
  uint32_t first_argument = 0;
  uint32_t argument_count = 0;

  bool is_copy() const { return kernel == kCopy; }
  bool operator==(const Command&) const = default;
};

struct OutputShape {
  int32_t output = 0;
  uint32_t first_dim = 0;
  uint32_t rank = 0;

  bool operator==(const OutputShape&) const = default;
};

// The lists are flat so that a region can be refilled without allocating.
struct Region {
  int64_t arena_bytes = 0;
  std::vector<Command> commands;
  std::vector<Argument> arguments;
  std::vector<OutputShape> outputs;  // Those whose shapes became known in this region.
  std::vector<int64_t> dims;
  bool may_overlap = true;  // If not, no kernel starts before the one before it has ended.

  std::span<const Argument> ArgumentsOf(const Command& command) const {
    return std::span(arguments).subspan(command.first_argument, command.argument_count);
  }
  std::span<const int64_t> DimsOf(const OutputShape& shape) const {
    return std::span(dims).subspan(shape.first_dim, shape.rank);
  }
  void Clear() {
    commands.clear();
    arguments.clear();
    outputs.clear();
    dims.clear();
  }
  bool operator==(const Region&) const = default;
};

// What tools need to know of a region, and a device does not.
struct RegionNotes {
  static constexpr int32_t kNoLaunch = -1;

  std::vector<int32_t> launches;  // Of each command, an index into Program::launches.
  std::vector<int64_t> bytes;     // Of each argument, the size of its tensor, or 0.
};

}  // namespace hvm::vm
