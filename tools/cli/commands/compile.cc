#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "hvm/compiler.h"
#include "hvm/hvm.hpp"
#include "schema/base/status.h"
#include "tools/cli/clock.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/errors.h"
#include "tools/cli/files.h"
#include "tools/cli/printable.h"

namespace hvm::cli {
namespace {

constexpr char kEraseLine[] = "\r\x1b[K";

std::string DefaultTarget() {
  try {
    std::string target = GpuTarget();
    absl::FPrintF(stderr, "Compiling for %s, this machine's GPU.\n", target);
    return target;
  } catch (const Error& error) {
    absl::FPrintF(stderr, "Compiling for cpu, since no GPU can be used: %s\n", error.what());
    return "cpu";
  }
}

hvm_precision Precision(const std::string& dtype) {
  if (dtype == "f32") return HVM_PRECISION_F32;
  if (dtype == "tf32") return HVM_PRECISION_TF32;
  if (dtype == "f16") return HVM_PRECISION_F16;
  if (dtype == "bf16") return HVM_PRECISION_BF16;
  return HVM_PRECISION_MODEL;
}

// What the compiler says while it works, on standard error.
struct Report {
  bool on_terminal;
  bool verbose;
  std::string stage;
  Clock::time_point stage_start;

  static void Progress(void* context, const char* stage, size_t done, size_t total) {
    Report& report = *static_cast<Report*>(context);
    if (std::exchange(report.stage, stage) != stage) report.stage_start = Clock::now();
    const Seconds spent = Clock::now() - report.stage_start;
    absl::FPrintF(stderr, "%s%s", kEraseLine, stage);
    if (total > 1) absl::FPrintF(stderr, ": %d of %d", done, total);
    if (done > 0 && spent.count() > 2) {
      absl::FPrintF(stderr, ", %.0f s left",
                    spent.count() * static_cast<double>(total - done) / static_cast<double>(done));
    }
  }

  static void Log(void* context, int32_t warning, const char* line) {
    const Report& report = *static_cast<const Report*>(context);
    if (warning == 0 && !report.verbose) return;
    absl::FPrintF(stderr, "%s%s%s\n", report.on_terminal ? kEraseLine : "",
                  warning != 0 ? "warning: " : "", line);
  }
};

}  // namespace

absl::Status CompileCommand(const CompileFlags& flags) {
  if (!flags.dump_passes.empty()) HVM_RETURN_IF_ERROR(MakeEmptyFolder(flags.dump_passes));
  const std::string targets =
      flags.targets.empty() ? DefaultTarget() : absl::StrJoin(flags.targets, ",");
  std::vector<hvm_dim_range> dims;
  for (const DimRange& dim : flags.dims) {
    dims.push_back(
        {sizeof(hvm_dim_range), dim.name.c_str(), dim.min, dim.max, dim.typical.value_or(0)});
  }
  std::vector<const char*> operators;
  for (const std::string& path : flags.operators) operators.push_back(path.c_str());
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  Report report{on_terminal, flags.verbose};
  const hvm_compile_options options{
      .struct_size = sizeof(hvm_compile_options),
      .targets = targets.c_str(),
      .precision = Precision(flags.dtype),
      .dims = dims.data(),
      .dim_count = dims.size(),
      .progress = on_terminal ? Report::Progress : nullptr,
      .progress_context = &report,
      .search_space = flags.search_space,
      .tuning_records = flags.tuning.empty() ? nullptr : flags.tuning.c_str(),
      .log = Report::Log,
      .log_context = &report,
      .random_weights = flags.random_weights ? 1 : 0,
      .quantize = flags.quantize.empty() ? nullptr : flags.quantize.c_str(),
      .dump_directory = flags.dump_passes.empty() ? nullptr : flags.dump_passes.c_str(),
      .disable_fusion = flags.no_fuse ? 1 : 0,
      .operators = operators.data(),
      .operator_count = operators.size()};

  const auto start = Clock::now();
  hvm_error* error = hvm_compile(flags.source.c_str(), flags.output.c_str(), &options);
  const Seconds time = Clock::now() - start;
  if (on_terminal) std::fputs(kEraseLine, stderr);
  HVM_RETURN_IF_ERROR(TakeError(error));

  if (struct stat file; stat(flags.output.c_str(), &file) == 0) {
    absl::FPrintF(stderr, "Wrote %s (%s, %s) in %.1f s.\n", flags.output, targets,
                  ByteText(file.st_size), time.count());
  }
  return absl::OkStatus();
}

}  // namespace hvm::cli
