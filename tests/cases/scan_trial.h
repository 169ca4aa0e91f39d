// A recurrent layer's operators: compiled to a file, and then run against their oracle.
#pragma once

#include <string>
#include <vector>

#include "compiler/ops/recurrent_layers.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain/files.h"

namespace hvm::cases {

// A sequence's part in a step.
struct ScanRun {
  enum Origin : uint8_t { kZeros, kOwnSlot, kAnotherSlot, kPadding };

  Origin origin;
  int tokens = 1;
  std::vector<int> snapshots;  // After so many tokens.
};

struct ScanCase {
  std::string name;
  DType dtype;
  int64_t groups, heads, key_size, value_size;
  ops::ScanOptions options;
  int64_t taps;               // Of a convolution of the same inputs beside the scan, or 0 for none.
  std::vector<ScanRun> step;  // It is ragged if any has several tokens.
};

std::vector<ScanCase> ScanCases();
// Those at real models' sizes, which take too long on the fake driver.
std::vector<ScanCase> LargeScanCases();

class ScanTrial {
 public:
  // Throws if the case does not compile.
  ScanTrial(ScanCase subject, const CompileOptions& options);

  const std::string& path() const { return path_; }

  // Describes the first wrong element of an output or of the cache, if there is one. Then it throws
  // unless a run survives pages, snapshots and starts that are all wrong.
  std::string Run();

 private:
  ScanCase case_;
  toolchain::TemporaryFolder folder_;
  std::string path_;
};

}  // namespace hvm::cases
