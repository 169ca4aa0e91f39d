// A function's run at given sizes, worked out with no device.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/lower/trace.h"
#include "tools/cli/inspect/catalog.h"
#include "tools/cli/tensors/dims.h"
#include "tools/cli/tensors/formula.h"

namespace hvm::cli {

struct DryRun {
  struct Argument {
    enum class Kind : uint8_t { kInteger, kWeight, kArena, kStatus, kInput, kOutput };

    Kind kind = Kind::kInteger;
    int64_t index = 0;   // Of the weight, the input or the output.
    int64_t offset = 0;  // Or the integer.
    int64_t bytes = 0;
  };

  // A launch or, if `launch` is -1, a copy whose arguments are to, from and bytes.
  struct Command {
    int launch = -1;
    std::array<int64_t, 3> grid = {};
    std::vector<Argument> arguments;
    std::vector<std::string> inputs;  // As Origins gives them.
  };

  int function = 0;
  Sizes sizes;
  std::vector<Shape> input_shapes;
  std::vector<Shape> output_shapes;
  std::vector<Command> commands;
  int64_t arena_bytes = 0;  // The plan's, and what is allocated beyond it.
  lower::Trace plan;
};

// Fails with kFailedPrecondition if what runs depends on the inputs' values.
absl::StatusOr<DryRun> FollowRun(const Catalog& catalog, int function,
                                 const std::vector<DimRange>& dims);

}  // namespace hvm::cli
