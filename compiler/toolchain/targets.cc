#include "compiler/toolchain/targets.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/toolchain/host_compiler.h"
#include "compiler/toolchain/nvrtc.h"
#include "schema/base/status.h"
#include "schema/cpu_features.h"

namespace hvm::toolchain {
namespace {

constexpr int kOldestGpu = 75;

absl::StatusOr<schedule::Target> ParseTarget(const std::string& name) {
  if (name == "cpu") return schedule::Target{.name = name, .features = schema::HostCpuFeatures()};

  absl::string_view number = name;
  const bool is_cubin = absl::ConsumePrefix(&number, "sm_");
  const bool is_ptx = !is_cubin && absl::ConsumePrefix(&number, "compute_");
  if (is_cubin) absl::ConsumeSuffix(&number, "a");
  int sm = 0;
  if (!(is_cubin || is_ptx) || !absl::SimpleAtoi(number, &sm) || number != absl::StrCat(sm)) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no target '", name,
                     "': expected cpu, a GPU such as sm_80 or sm_90a, or PTX such as compute_80"));
  }
  if (sm < kOldestGpu) {
    return absl::InvalidArgumentError(
        absl::StrCat("target ", name, " is too old: GPUs are supported from sm_", kOldestGpu));
  }
  return schedule::Target{.name = name, .sm = sm};
}

}  // namespace

absl::StatusOr<std::vector<schedule::Target>> ParseTargets(const std::string& list) {
  std::vector<schedule::Target> targets;
  for (const absl::string_view piece : absl::StrSplit(list, ',')) {
    const std::string name(absl::StripAsciiWhitespace(piece));
    if (std::ranges::count(targets, name, &schedule::Target::name) != 0) {
      return absl::InvalidArgumentError(absl::StrCat("target ", name, " is listed twice"));
    }
    HVM_ASSIGN_OR_RETURN(targets.emplace_back(), ParseTarget(name));
  }
  return targets;
}

absl::StatusOr<std::unique_ptr<Toolchain>> FindToolchain(const schedule::Target& target) {
  if (target.sm == 0) return FindHostCompiler(target.features);
#if HVM_CUDA
  return LoadNvrtc(target.name);
#else
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot compile for ", target.name, ": hidet-vm was built without CUDA. Install the CUDA ",
      "toolkit, version 12 or later, and build it again with -DHVM_CUDA=ON"));
#endif
}

}  // namespace hvm::toolchain
