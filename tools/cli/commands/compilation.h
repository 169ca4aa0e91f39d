// One call of the compiler: its options, and what it says on standard error while it works.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "hvm/compiler.h"
#include "tools/cli/clock.h"
#include "tools/cli/commands/commands.h"

namespace hvm::cli {

class Compilation {
 public:
  // Both must outlive it.
  Compilation(const BuildFlags& flags, const std::string& targets);
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;

  hvm_compile_options& options() { return options_; }

  // Has `line` printed if, and when, the compiler starts to download or to compile.
  void AnnounceWork(std::string line) { announcement_ = std::move(line); }
  bool has_worked() const { return !stage_.empty(); }
  // Takes the progress off the terminal, and gives the seconds since the start.
  double Finish() const;

 private:
  static void Progress(void* context, const char* stage, size_t done, size_t total);
  static void Log(void* context, int32_t warning, const char* line);

  bool is_on_terminal_;
  bool is_verbose_;
  std::vector<hvm_dim_range> dims_;
  std::vector<const char*> operators_;
  hvm_compile_options options_;
  std::string announcement_;
  std::string stage_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point stage_start_;
};

}  // namespace hvm::cli
