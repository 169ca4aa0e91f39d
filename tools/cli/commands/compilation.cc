#include "tools/cli/commands/compilation.h"

#include <unistd.h>

#include <cstdio>

#include "absl/strings/str_format.h"

namespace hvm::cli {
namespace {

constexpr char kEraseLine[] = "\r\x1b[K";

hvm_precision Precision(const std::string& dtype) {
  if (dtype == "f32") return HVM_PRECISION_F32;
  if (dtype == "tf32") return HVM_PRECISION_TF32;
  if (dtype == "f16") return HVM_PRECISION_F16;
  if (dtype == "bf16") return HVM_PRECISION_BF16;
  return HVM_PRECISION_MODEL;
}

}  // namespace

Compilation::Compilation(const BuildFlags& flags, const std::string& targets)
    : is_on_terminal_(isatty(STDERR_FILENO) != 0), is_verbose_(flags.verbose) {
  for (const DimRange& dim : flags.dims) {
    dims_.push_back(
        {sizeof(hvm_dim_range), dim.name.c_str(), dim.min, dim.max, dim.typical.value_or(0)});
  }
  for (const std::string& path : flags.operators) operators_.push_back(path.c_str());
  options_ = {.struct_size = sizeof(hvm_compile_options),
              .targets = targets.c_str(),
              .precision = Precision(flags.dtype),
              .dims = dims_.data(),
              .dim_count = dims_.size(),
              .progress = Progress,
              .progress_context = this,
              .search_space = flags.search_space,
              .tuning_records = flags.tuning.empty() ? nullptr : flags.tuning.c_str(),
              .log = Log,
              .log_context = this,
              .random_weights = flags.random_weights ? 1 : 0,
              .quantize = flags.quantize.empty() ? nullptr : flags.quantize.c_str(),
              .disable_fusion = flags.no_fuse ? 1 : 0,
              .operators = operators_.data(),
              .operator_count = operators_.size()};
}

double Compilation::Finish() const {
  if (is_on_terminal_) std::fputs(kEraseLine, stderr);
  return Seconds(Clock::now() - start_).count();
}

void Compilation::Progress(void* context, const char* stage, size_t done, size_t total) {
  Compilation& self = *static_cast<Compilation*>(context);
  if (!self.has_worked() && !self.announcement_.empty())
    absl::FPrintF(stderr, "%s\n", self.announcement_);
  if (std::exchange(self.stage_, stage) != stage) self.stage_start_ = Clock::now();
  if (!self.is_on_terminal_) return;
  const Seconds spent = Clock::now() - self.stage_start_;
  absl::FPrintF(stderr, "%s%s", kEraseLine, stage);
  if (total > 1) absl::FPrintF(stderr, ": %d of %d", done, total);
  if (done > 0 && spent.count() > 2) {
    absl::FPrintF(stderr, ", %.0f s left",
                  spent.count() * static_cast<double>(total - done) / static_cast<double>(done));
  }
}

void Compilation::Log(void* context, int32_t warning, const char* line) {
  const Compilation& self = *static_cast<const Compilation*>(context);
  if (warning == 0 && !self.is_verbose_) return;
  absl::FPrintF(stderr, "%s%s%s\n", self.is_on_terminal_ ? kEraseLine : "",
                warning != 0 ? "warning: " : "", line);
}

}  // namespace hvm::cli
