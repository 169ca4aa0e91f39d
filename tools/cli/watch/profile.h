// Where the time of a run goes.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/cli/inspect/catalog.h"
#include "tools/cli/tensors/formula.h"

namespace hvm::cli {

struct Cost {
  double seconds = 0;             // With no kernel starting before the last has ended.
  double overlapped_seconds = 0;  // What it adds to a run as that normally goes.
  // Empty if the file does not say.
  std::optional<double> bytes;
  std::optional<double> flops;

  // GB/s and TFLOP/s, without overlap. Empty if there is nothing to divide.
  std::optional<double> bandwidth() const;
  std::optional<double> throughput() const;
};

struct TimedCommand {
  int launch = -1;  // -1 for a copy.
  std::array<int64_t, 3> grid = {};
  Cost cost;
};

// One run of a function: a model's only one, or a step of a decoder.
struct Profile {
  std::string function;
  Sizes sizes;
  std::optional<int64_t> cached_tokens;  // Of a decoder: the sum of its sequences' lengths.
  bool overlaps = false;                 // Whether this device starts any of the kernels early.
  std::vector<TimedCommand> commands;    // In the order that they run.
  Cost whole;                            // The times of the run in one piece, and no more.

  Cost Sum() const;
};

// Adds `part` to `sum`, which starts as the first part.
void Accumulate(Cost& sum, const Cost& part);

// Calls `run` twice, on a watched model, and measures the middle run of each function that the
// second call runs, for about `seconds` in all.
using Workload = std::function<void(const Model& watched)>;
std::vector<Profile> MeasureProfiles(const Model& model, const Catalog& catalog,
                                     const Workload& run, double seconds);

// The kernels and the launches, the slowest first.
void PrintProfile(const Profile& profile, const Catalog& catalog);

}  // namespace hvm::cli
