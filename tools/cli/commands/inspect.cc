#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "schema/base/status.h"
#include "schema/container.h"
#include "schema/disassembler.h"
#include "schema/verifier.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/inspect/view.h"
#include "tools/cli/printable.h"
#include "tools/cli/watch/profile_json.h"

namespace hvm::cli {
namespace {

using schema::Container;
using schema::Program;

std::string Targets(const Container& file) {
  return absl::StrJoin(file.manifest().programs, ", ",
                       [](std::string* text, const Program& program) { *text += program.target; });
}

absl::StatusOr<const Program*> SelectProgram(const Container& file, const std::string& target) {
  for (const Program& program : file.manifest().programs) {
    if (!target.empty() && program.target != target) continue;
    HVM_RETURN_IF_ERROR(schema::CheckFeaturesAreKnown(program));
    return &program;
  }
  return absl::NotFoundError(
      absl::StrFormat("%s has no program for '%s'; it has %s", file.path(), target, Targets(file)));
}

std::string RangeText(const schema::Symbol& symbol) {
  if (symbol.max == INT64_MAX) return absl::StrCat(symbol.min, " or more");
  return absl::StrCat(symbol.min, " to ", symbol.max);
}

void PrintSummary(const View& view) {
  const Container& file = view.catalog.file();
  const Program& program = view.catalog.program();
  const auto row = [](const char* label, const std::string& text) {
    absl::PrintF("%-9s %s\n", label, Printable(text));
  };
  row("file", absl::StrCat(ByteText(file.file_bytes()), ", written by ", file.manifest().producer));
  if (file.manifest().programs.size() > 1) row("targets", Targets(file));
  row("target", program.target);
  if (!program.features.empty()) row("needs", absl::StrJoin(program.features, ", "));
  if (program.functions.size() > 1) row("function", program.functions[view.function].name);
  const schema::Signature& signature = view.signature();
  for (const auto& input : signature.inputs) {
    row(input.is_state ? "state" : "input", input.name + ": " + TypeString(input));
  }
  for (const auto& output : signature.outputs) {
    row("output", output.name + ": " + TypeString(output));
  }
  for (const auto& symbol : signature.symbols) {
    row("dim", absl::StrCat(symbol.name, ": ", RangeText(symbol), ", typically ", symbol.typical));
  }
  for (const schema::Asset& asset : file.manifest().assets) {
    if (!IsDetails(asset)) row("asset", asset.name);
  }
  row("weights", absl::StrCat(program.weights.size(), " in ", ByteText(view.WeightBytes())));
  row("kernels", absl::StrCat(program.kernels.size(), " in ", ByteText(view.KernelBytes())));
  row("launches", absl::StrCat(program.launches.size()));
  if (!view.run) return;
  const std::string sizes = absl::StrJoin(view.run->sizes, ", ", absl::PairFormatter("="));
  row("run", absl::StrCat(view.run->commands.size(), " launches in an arena of ",
                          ByteText(view.run->arena_bytes), sizes.empty() ? "" : ", at ", sizes));
}

void PrintLaunches(const Program& program) {
  const auto type = [](std::string* text, const auto& output) { *text += TypeString(output); };
  for (size_t i = 0; i < program.launches.size(); ++i) {
    const schema::LaunchInfo& launch = program.launches[i];
    absl::PrintF("@%d = %s(%s) -> %s\n", i, program.kernels[launch.kernel].name,
                 Printable(absl::StrJoin(launch.inputs, ", ")),
                 Printable(absl::StrJoin(launch.outputs, ", ", type)));
    absl::PrintF("    ops: %s\n", absl::StrJoin(launch.ops, ", "));
    if (!launch.nodes.empty()) {
      absl::PrintF("    nodes: %s\n", Printable(absl::StrJoin(launch.nodes, ", ")));
    }
    if (!launch.schedule.empty()) absl::PrintF("    schedule: %s\n", launch.schedule);
  }
}

void PrintMemory(const lower::Trace& run) {
  absl::PrintF("%12s %12s  %s\n", "offset", "bytes", "lifetime");
  for (const lower::Trace::Buffer& buffer : run.buffers) {
    absl::PrintF("%12d %12d  @%d to @%d\n", buffer.offset, buffer.bytes, run.launches[buffer.first],
                 run.launches[buffer.last]);
  }
  absl::PrintF("The arena takes %s; at most %s are live at once.\n", ByteText(run.arena_bytes),
               ByteText(run.peak_live_bytes));
}

absl::Status PrintGraph(const Container& file, const Program& program) {
  if (program.graph == schema::kNoSegment) {
    return absl::NotFoundError(file.path() + " was written without its graph");
  }
  HVM_ASSIGN_OR_RETURN(const std::string graph, file.Read(program.graph));
  absl::PrintF("%s", graph);
  return absl::OkStatus();
}

absl::StatusOr<int> SelectFunction(const Program& program, const std::string& name) {
  std::vector<std::string> entries;
  for (int i = 0; i < std::ssize(program.functions); ++i) {
    const schema::Function& function = program.functions[i];
    if (function.parameter_count != 0 || !function.results.empty()) continue;
    if (name.empty() || function.name == name) return i;
    entries.push_back(function.name);
  }
  return absl::NotFoundError(absl::StrFormat("the model has no function '%s'; it has %s", name,
                                             absl::StrJoin(entries, ", ")));
}

// The profile settles the target, the function and the sizes.
absl::StatusOr<SavedProfile> FollowProfile(InspectFlags& flags) {
  HVM_ASSIGN_OR_RETURN(const std::vector<SavedProfile> profiles, ReadProfiles(flags.profile));
  const auto profile = std::ranges::find_if(profiles, [&](const SavedProfile& each) {
    const auto agrees = [&](const DimRange& dim) {
      return each.sizes.contains(dim.name) && each.sizes.at(dim.name) == dim.min;
    };
    return (flags.target.empty() || flags.target == each.target) &&
           (flags.function.empty() || flags.function == each.function) &&
           std::ranges::all_of(flags.dims, agrees);
  });
  if (profile == profiles.end()) {
    return absl::InvalidArgumentError(
        flags.profile + " has no profile with that --target, --function and --dim; leave them out");
  }
  flags.target = profile->target;
  flags.function = profile->function;
  flags.dims.clear();
  for (const auto& [name, size] : profile->sizes) flags.dims.push_back({name, size, size});
  return *profile;
}

absl::Status WritePage(const View& view, const std::optional<SavedProfile>& profile,
                       const InspectFlags& flags) {
  const auto is_ours = [&](const SavedProfile::Launch& timed) {
    return timed.launch >= 0 && timed.launch < std::ssize(view.catalog.launches()) &&
           view.catalog.kernel_of(timed.launch).name == timed.kernel;
  };
  if (profile && !std::ranges::all_of(profile->launches, is_ours)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is the profile of another file than %s; measure it again", flags.profile, flags.model));
  }
  HVM_RETURN_IF_ERROR(RequireDistinct(flags.html, flags.model));
  HVM_RETURN_IF_ERROR(RequireDistinct(flags.html, flags.profile));
  return WriteWholeFile(flags.html, {ToHtml(view, profile ? &*profile : nullptr)});
}

absl::Status Show(const View& view, const std::optional<SavedProfile>& profile,
                  const InspectFlags& flags) {
  if (!flags.html.empty()) return WritePage(view, profile, flags);
  if (!flags.extract.empty()) return Extract(view, flags.extract);
  if (flags.json) {
    absl::PrintF("%s\n", ToJson(view));
  } else if (flags.dot) {
    absl::PrintF("%s", ToDot(view));
  } else if (flags.memory && view.run) {
    PrintMemory(view.run->plan);
  } else {
    PrintSummary(view);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InspectCommand(const InspectFlags& given) {
  InspectFlags flags = given;
  std::optional<SavedProfile> profile;
  if (!flags.profile.empty()) {
    HVM_ASSIGN_OR_RETURN(profile, FollowProfile(flags));
  }
  HVM_ASSIGN_OR_RETURN(const Container file, Container::Open(flags.model));
  HVM_ASSIGN_OR_RETURN(const Program* program, SelectProgram(file, flags.target));
  HVM_ASSIGN_OR_RETURN(const int function, SelectFunction(*program, flags.function));
  if (flags.graph) return PrintGraph(file, *program);
  if (flags.bytecode) absl::PrintF("%s", Disassemble(*program));
  if (flags.launches) PrintLaunches(*program);
  if (flags.bytecode || flags.launches) return absl::OkStatus();

  HVM_ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Read(file, *program));
  absl::StatusOr<DryRun> run = FollowRun(catalog, function, flags.dims);
  if (run.ok()) return Show({catalog, function, *std::move(run)}, profile, flags);
  // A run that cannot be followed is left out, unless the user asked about one.
  if (flags.memory || !given.dims.empty()) return run.status();
  if (!flags.extract.empty()) {
    absl::FPrintF(stderr, "run.json lists no commands, so see bytecode.txt: %s.\n",
                  run.status().message());
  }
  return Show({catalog, function, std::nullopt}, profile, flags);
}

}  // namespace hvm::cli
