#include "compiler/pipeline.h"

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/fusion/fuse.h"
#include "compiler/ir/printer.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/steps.h"
#include "compiler/passes/optimize.h"
#include "compiler/passes/storage/choose_formats.h"
#include "compiler/schedule/dispatch.h"
#include "compiler/toolchain/graph_dump.h"
#include "compiler/toolchain/targets.h"
#include "compiler/tune/tune.h"
#include "schema/base/status.h"
#include "schema/verifier.h"

namespace hvm {
namespace {

absl::StatusOr<schema::Program> CompileFor(schedule::Target target,
                                           const toolchain::Toolchain& toolchain,
                                           const ir::Module& module, const CompileOptions& options,
                                           Assets& assets, schema::ContainerWriter& file) {
  const lower::Progress progress =
      options.progress ? options.progress : [](const std::string&, size_t, size_t) {};
  const toolchain::KernelCache cache(options.cache_directory);
  toolchain::GraphDump dump(options.dump_directory, target.name);

  ir::Module optimized = passes::Optimize(module, {.dtype = options.dtype, .sm = target.sm},
                                          {options.fuses, std::ref(dump)});
  if (passes::ChooseFormats(optimized, options.quantize)) {
    for (const auto& function : optimized.functions) dump("choose_formats", *function);
  } else if (options.quantize && options.tuning.log) {
    options.tuning.log(/*warning=*/true, passes::kNothingQuantized);
  }
  HVM_RETURN_IF_ERROR(dump.status());

  if (target.sm != 0) {
    HVM_ASSIGN_OR_RETURN(target.tuned, tune::Tune(fusion::FuseAll(optimized), target, toolchain,
                                                  cache, options.tuning, progress));
  }
  schedule::ShareTiedWeights(target, optimized);
  const std::vector<lower::ScheduledGraph> scheduled = lower::FuseAndSchedule(optimized, target);

  lower::Lowered lowered = lower::Lower(scheduled);
  lower::DeclareNeeds(target, toolchain, lowered.program);
  HVM_RETURN_IF_ERROR(schema::Verify(lowered.program));

  HVM_ASSIGN_OR_RETURN(lowered.program.graph, file.AddCompressed(ir::ToString(optimized)));
  assets[schema::kDetailsAssetPrefix + target.name] = Encode(lowered.details);
  return lower::WriteSegments(lowered, toolchain, cache, progress, file);
}

}  // namespace

absl::Status Compile(const ir::Module& module, const std::string& output,
                     const CompileOptions& options, Assets assets) {
  // A wrong target, a missing toolchain and an unwritable output are found before any long work.
  HVM_ASSIGN_OR_RETURN(std::vector<schedule::Target> targets,
                       toolchain::ParseTargets(options.targets));
  std::vector<std::unique_ptr<toolchain::Toolchain>> toolchains;
  for (schedule::Target& target : targets) {
    target.tf32 = options.tf32;
    if (target.sm == 0 && !options.cpu_features.empty()) target.features = options.cpu_features;
    HVM_ASSIGN_OR_RETURN(toolchains.emplace_back(), toolchain::FindToolchain(target));
  }
  HVM_ASSIGN_OR_RETURN(schema::ContainerWriter file, schema::ContainerWriter::Create(output));

  schema::Manifest manifest{.producer = "hidet-vm " HVM_VERSION};
  for (size_t i = 0; i < targets.size(); ++i) {
    try {
      HVM_ASSIGN_OR_RETURN(manifest.programs.emplace_back(),
                           CompileFor(targets[i], *toolchains[i], module, options, assets, file));
    } catch (const ir::GraphError& error) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot compile for ", targets[i].name, ": ", error.what()));
    }
  }
  for (const auto& [name, contents] : assets) {
    HVM_ASSIGN_OR_RETURN(const schema::SegmentId data, file.AddCompressed(contents));
    manifest.assets.push_back({name, data});
  }
  return std::move(file).Finish(manifest);
}

}  // namespace hvm
