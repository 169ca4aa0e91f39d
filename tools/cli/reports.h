// What the commands find, and its form under --json. The JSON library is slow to compile, so only
// reports.cc includes it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/lower/trace.h"
#include "schema/container.h"
#include "tools/cli/array.h"

namespace hvm::cli {

struct Timing {
  std::string device;
  int64_t runs = 0;
  double median_ms = 0;
  double p99_ms = 0;
  double min_ms = 0;
};

struct OutputCheck {
  std::string name;
  Difference difference;
  bool passed = true;
};

// Bytes as the file stores them. A segment that is used twice counts once.
struct ProgramSize {
  uint64_t weight_bytes = 0;
  uint64_t kernel_bytes = 0;
};

std::string ToJson(const Timing& timing);
std::string ToJson(const std::vector<OutputCheck>& checks);
// `run` may be null.
std::string ToJson(const schema::Container& file, const schema::Program& program,
                   const ProgramSize& size, const lower::Trace* run);

}  // namespace hvm::cli
