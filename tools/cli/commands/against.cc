// verify --against: runs two builds of one model, and says where they part.
#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "schema/base/status.h"
#include "tools/cli/errors.h"
#include "tools/cli/printable.h"
#include "tools/cli/reports.h"
#include "tools/cli/session.h"
#include "tools/cli/watch/comparison.h"
#include "tools/cli/watch/watch.h"

namespace hvm::cli {
namespace {

// What rounding alone can add up to in a deep model, given the coarsest type that it stores.
double UsualTolerance(const Catalog& catalog) {
  double tolerance = kDefaultTolerance;
  const auto allow = [&](DType dtype) {
    if (IsHalf(dtype)) tolerance = std::max(tolerance, dtype == DType::kF16 ? 1e-2 : 1e-1);
  };
  for (const schema::Weight& weight : catalog.program().weights) allow(weight.dtype);
  for (const LaunchFacts& launch : catalog.launches()) {
    for (const schema::TensorSpec& output : launch.outputs) allow(output.dtype);
    // Tensor cores round f32 to tf32, which has the digits of f16.
    if (absl::StrContains(launch.schedule, "mma ")) allow(DType::kF16);
  }
  return tolerance;
}

// Greedily, and in steps of the same sizes on every device.
void GenerateSteps(const Model& model, const VerifyFlags& flags) {
  constexpr int kStepTokens = 512;
  constexpr int64_t kSamplePromptTokens = 8;
  const Generator generator(
      model,
      {.max_sequences = 1, .max_step_tokens = kStepTokens, .threads = flags.session.threads});
  Request request = {.text = flags.prompt,
                     .tokens = flags.prompt_ids,
                     .sampling = {.temperature = 0},
                     .max_tokens = flags.max_tokens,
                     .ignore_end_tokens = true};
  if (!request.text && request.tokens.empty()) {
    request.tokens.resize(std::min(kSamplePromptTokens, generator.stats().vocabulary));
    std::iota(request.tokens.begin(), request.tokens.end(), 0);
  }
  Generation generation = generator.Submit(request);
  while (generation.Next()) {
  }
}

// An output need not come from a launch, so the outputs are compared besides.
absl::StatusOr<std::vector<OutputCheck>> RunOnTensors(Model model, Model other,
                                                      const VerifyFlags& flags, double tolerance) {
  SessionFlags seeded = flags.session;
  seeded.seed = 0;
  HVM_ASSIGN_OR_RETURN(Session session, OpenSession(std::move(model), seeded));
  Executor executor(other, {.threads = seeded.threads, .seed = seeded.seed});
  Session reference = {std::move(other), std::move(executor),
                       session.model.Copy(session.inputs.views(), HVM_HOST)};
  HVM_ASSIGN_OR_RETURN(const NamedArrays expected, Run(reference));
  HVM_ASSIGN_OR_RETURN(const NamedArrays outputs, Run(session));
  std::vector<OutputCheck> checks;
  for (const auto& [name, array] : outputs) {
    const Array* other_array = Find(expected, name);
    if (other_array == nullptr) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "%s has no output '%s', so it is not a build of the same model", flags.against, name));
    }
    const Difference difference =
        array.shape == other_array->shape ? Compare(array, *other_array) : kInfiniteDifference;
    checks.push_back({name, difference, IsWithin(difference, array.dtype, tolerance)});
  }
  return checks;
}

void PrintComparison(const Comparison& comparison, const Catalog& catalog, const Catalog& other) {
  const auto place = [](const ComparedValue& value) {
    return (value.name.empty() ? absl::StrFormat("the output of @%d", value.launch)
                               : "'" + Printable(value.name) + "'") +
           value.step;
  };
  if (const std::optional<ComparedValue>& parting = comparison.parting) {
    absl::PrintF("The builds part at %s.\n  %s: %s\n  %s: %s\n  relative L2 error %.2e; %s\n",
                 place(*parting), catalog.file().path(), catalog.Title(parting->launch),
                 other.file().path(), other.Title(parting->other_launch),
                 parting->difference.relative_l2, parting->detail);
    if (const std::optional<ComparedValue>& last = comparison.last_agreement) {
      absl::PrintF("Before that, %d values agree; the last is %s, at %.2e.\n",
                   comparison.compared - 1, place(*last), last->difference.relative_l2);
    }
  } else if (const std::optional<ComparedValue>& worst = comparison.worst_agreement) {
    absl::PrintF("%d values agree; the largest relative L2 error is %.2e, in %s.\n",
                 comparison.compared, worst->difference.relative_l2, place(*worst));
  }
  if (comparison.stored > comparison.compared) {
    absl::PrintF("%d more have no counterpart that %s stores.\n",
                 comparison.stored - comparison.compared, other.file().path());
  }
}

}  // namespace

absl::Status VerifyAgainst(const VerifyFlags& flags) {
  const Model model = LoadModel(flags.session);
  const Model other(flags.against, {.device = flags.against_device});
  HVM_RETURN_IF_ERROR(RequireKind(model, HVM_MODEL_DECODER, flags.decoder_flag));
  const bool generates = model.kind() == HVM_MODEL_DECODER;
  if (generates != (other.kind() == HVM_MODEL_DECODER)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("only one of %s and %s generates text; give two builds of one model",
                        flags.session.model, flags.against));
  }
  HVM_ASSIGN_OR_RETURN(const Catalog catalog, CatalogOf(model));
  HVM_ASSIGN_OR_RETURN(const Catalog other_catalog, CatalogOf(other));
  const double tolerance =
      flags.tolerance.value_or(std::max(UsualTolerance(catalog), UsualTolerance(other_catalog)));

  Recording recording(other_catalog);
  Comparison comparison(catalog, recording, tolerance);
  Stepper recorder(other_catalog, {&recording});
  Stepper comparer(catalog, {&comparison});
  std::vector<OutputCheck> checks;
  if (generates && flags.session.inputs.empty() && flags.session.dims.empty()) {
    GenerateSteps(Watched(other, recorder), flags);
    try {
      GenerateSteps(Watched(model, comparer), flags);
    } catch (const Error&) {
      // Logits that are not finite fail the request, and the parting says where they began.
      if (!comparison.parting) throw;
    }
  } else {
    HVM_ASSIGN_OR_RETURN(
        checks, RunOnTensors(Watched(model, comparer), Watched(other, recorder), flags, tolerance));
  }
  if (comparison.compared == 0 && checks.empty()) {
    return absl::InvalidArgumentError("the two files have no value in common");
  }

  if (flags.json) {
    absl::PrintF("%s\n", ToJson(checks, comparison, catalog, tolerance));
  } else {
    PrintComparison(comparison, catalog, other_catalog);
    for (const OutputCheck& check : checks) absl::PrintF("%s\n", ToText(check));
  }
  if (!comparison.parting && std::ranges::all_of(checks, &OutputCheck::passed)) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrFormat(
      "%s differs from %s; floats may differ by --tolerance %g, integers not at all",
      flags.session.model, flags.against, tolerance));
}

}  // namespace hvm::cli
