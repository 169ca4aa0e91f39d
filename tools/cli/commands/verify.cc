#include <algorithm>
#include <cstdio>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "schema/base/status.h"
#include "schema/container.h"
#include "schema/verifier.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/reports.h"
#include "tools/cli/session.h"
#include "tools/cli/tensors/array_files.h"

namespace hvm::cli {
namespace {

// Needs no device, and covers the segments that running would not touch.
absl::Status CheckFile(const std::string& path) {
  HVM_ASSIGN_OR_RETURN(const schema::Container file, schema::Container::Open(path));
  for (const schema::Program& program : file.manifest().programs) {
    HVM_RETURN_IF_ERROR(schema::CheckFeaturesAreKnown(program));
  }
  for (schema::SegmentId id = 0; id < std::ssize(file.segments()); ++id) {
    HVM_RETURN_IF_ERROR(file.Stream(id, [](auto /*piece*/) { return absl::OkStatus(); }));
  }
  return absl::OkStatus();
}

// Folds one run's outputs into `check`, which keeps the worst of all runs.
absl::Status CheckOutput(const NamedArrays& outputs, const NamedArray& expected,
                         const VerifyFlags& flags, OutputCheck& check) {
  const Array* actual = Find(outputs, expected.name);
  if (actual == nullptr) {
    const std::string names = absl::StrJoin(
        outputs, ", ", [](std::string* text, const NamedArray& each) { *text += each.name; });
    return absl::InvalidArgumentError(
        absl::StrFormat("%s has an array '%s', but the model's outputs are %s", flags.expect,
                        expected.name, names));
  }
  if (actual->shape != expected.array.shape) {
    return absl::InvalidArgumentError(absl::StrFormat("output '%s' is %s, but %s has %s",
                                                      expected.name, TypeText(*actual),
                                                      flags.expect, TypeText(expected.array)));
  }
  const Difference difference = Compare(*actual, expected.array);
  check.name = expected.name;
  check.difference.relative_l2 = std::max(check.difference.relative_l2, difference.relative_l2);
  check.difference.largest = std::max(check.difference.largest, difference.largest);
  check.passed =
      IsWithin(check.difference, actual->dtype, flags.tolerance.value_or(kDefaultTolerance));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<OutputCheck>> CheckOutputs(const VerifyFlags& flags) {
  HVM_ASSIGN_OR_RETURN(const NamedArrays expected, ReadNpz(flags.expect));
  if (expected.empty()) return absl::InvalidArgumentError(flags.expect + " holds no arrays");
  HVM_ASSIGN_OR_RETURN(Session session, OpenSession(flags.session));
  for (const TensorInfo& output : session.model.outputs()) {
    if (Find(expected, output.name) != nullptr) continue;
    absl::FPrintF(stderr, "Output '%s' is not in %s, so it is not checked.\n", output.name,
                  flags.expect);
  }
  std::vector<OutputCheck> checks(expected.size());
  for (int run = 0; run < flags.runs; ++run) {
    HVM_ASSIGN_OR_RETURN(const NamedArrays outputs, Run(session));
    for (size_t i = 0; i < expected.size(); ++i) {
      HVM_RETURN_IF_ERROR(CheckOutput(outputs, expected[i], flags, checks[i]));
    }
  }
  return checks;
}

}  // namespace

absl::Status VerifyCommand(const VerifyFlags& flags) {
  HVM_RETURN_IF_ERROR(CheckFile(flags.session.model));
  if (!flags.against.empty()) return VerifyAgainst(flags);
  std::vector<OutputCheck> checks;
  if (!flags.expect.empty()) {
    HVM_ASSIGN_OR_RETURN(checks, CheckOutputs(flags));
  }
  if (flags.json) {
    absl::PrintF("%s\n", ToJson(checks));
  } else {
    absl::PrintF("%s: checksums and bytecode are sound\n", flags.session.model);
    for (const OutputCheck& check : checks) absl::PrintF("%s\n", ToText(check));
  }
  const int64_t failed = std::ranges::count(checks, false, &OutputCheck::passed);
  if (failed == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "%d of %d outputs differ from %s; floats may differ by --tolerance %g, integers not at all",
      failed, checks.size(), flags.expect, flags.tolerance.value_or(kDefaultTolerance)));
}

}  // namespace hvm::cli
