#include "compiler/pipeline.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/fusion/fuse.h"
#include "compiler/ir/printer.h"
#include "compiler/lower/lower.h"
#include "compiler/passes/choose_encodings.h"
#include "compiler/passes/optimize.h"
#include "compiler/passes/tied_weights.h"
#include "compiler/schedule/cpu/schedule.h"
#include "compiler/schedule/cuda/schedule.h"
#include "compiler/toolchain/files.h"
#include "compiler/toolchain/targets.h"
#include "compiler/tune/tune.h"
#include "schema/base/status.h"
#include "schema/verifier.h"

namespace hvm {
namespace {

codegen::Schedule ScheduleGroup(const fusion::Group& group, const schedule::Target& target) {
  try {
    return target.sm == 0 ? schedule::cpu::ScheduleGroup(group, target)
                          : schedule::cuda::ScheduleGroup(group, target);
  } catch (const ir::GraphError& error) {
    if (group.root->sources.empty()) throw;
    throw ir::GraphError(absl::StrCat("node '", group.root->sources.front(), "': ", error.what()));
  }
}

std::optional<passes::PackedWeight> PackingOf(const ir::Node& matmul,
                                              const schedule::Target& target) {
  const std::vector<fusion::Group> groups = fusion::Fuse(*matmul.result()->graph);
  const fusion::Group& group = *std::ranges::find(groups, &matmul, &fusion::Group::root);
  for (const codegen::Variant& variant : ScheduleGroup(group, target).variants) {
    for (const codegen::Launch& launch : variant.launches) {
      for (const codegen::Argument& argument : launch.arguments) {
        const auto* packed = std::get_if<codegen::Packed>(&argument);
        if (packed && packed->locate) return {{packed->constant, packed->locate}};
      }
    }
  }
  return std::nullopt;
}

void FuseAll(const ir::Graph& graph, std::vector<fusion::Group>& groups) {
  for (const fusion::Group& group : fusion::Fuse(graph)) {
    groups.push_back(group);
    for (const std::shared_ptr<ir::Graph>& region : group.root->regions) FuseAll(*region, groups);
  }
}

// Leaves out the norm of `reader`, which is one of `steps`, at the sizes where that absorbs it.
void SkipAbsorbedNorm(const lower::Step& reader, std::vector<lower::Step>& steps) {
  const auto latest_first = std::views::reverse(steps);
  const auto norm = std::ranges::find(latest_first, reader.group.norm->root,
                                      [](const lower::Step& step) { return step.group.root; });
  std::vector<codegen::Variant> skipped;
  // Positive where an earlier variant runs, which needs the norm.
  std::optional<ir::Dim> needed;
  for (const codegen::Variant& variant : reader.schedule.variants) {
    const bool last = &variant == &reader.schedule.variants.back();
    if (!std::ranges::any_of(variant.launches, &codegen::Launch::absorbs_norm)) {
      if (last) break;
      const ir::Dim runs = variant.limit + 1 - variant.size;
      needed = needed ? ir::Max(*needed, runs) : runs;
    } else if (last) {
      skipped.push_back({needed.value_or(variant.size), needed ? 0 : ir::kUnbounded});
    } else if (needed) {
      skipped.push_back({ir::Max(*needed, variant.size - variant.limit), 0});
    } else {
      skipped.push_back({variant.size, variant.limit});
    }
  }
  std::vector<codegen::Variant>& variants = norm->schedule.variants;
  variants.insert(variants.begin(), skipped.begin(), skipped.end());
}

lower::ScheduledGraph FuseAndSchedule(const ir::Graph& graph, const schedule::Target& target) {
  lower::ScheduledGraph scheduled{&graph};
  for (fusion::Group& group : fusion::Fuse(graph)) {
    lower::Step step{.group = std::move(group)};
    if (!lower::IsControl(*step.group.root)) step.schedule = ScheduleGroup(step.group, target);
    for (const std::shared_ptr<ir::Graph>& region : step.group.root->regions) {
      step.regions.push_back(FuseAndSchedule(*region, target));
    }
    if (step.group.norm) SkipAbsorbedNorm(step, scheduled.steps);
    scheduled.steps.push_back(std::move(step));
  }
  return scheduled;
}

absl::StatusOr<std::unique_ptr<ir::Graph>> OptimizeFor(const schedule::Target& target,
                                                       const ir::Graph& function,
                                                       const CompileOptions& options) {
  absl::Status written;
  int count = 0;
  const auto dump = [&](const char* pass, const ir::Graph& graph) {
    if (options.dump_directory.empty()) return;
    std::string name = function.name();
    std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    const std::string path = absl::StrFormat("%s/%s-%s-%02d-%s.txt", options.dump_directory,
                                             target.name, name, count++, pass);
    written.Update(toolchain::WriteFile(path, ir::ToString(graph)));
  };
  dump("import", function);
  std::unique_ptr<ir::Graph> optimized = passes::Optimize(
      function, {.dtype = options.dtype, .gpu = target.sm != 0, .encoding = options.encoding},
      {options.fuses, dump});
  HVM_RETURN_IF_ERROR(written);
  return optimized;
}

absl::StatusOr<schema::Program> CompileFor(schedule::Target target,
                                           const toolchain::Toolchain& toolchain,
                                           const ir::Module& module, const CompileOptions& options,
                                           Attachments& attachments,
                                           schema::ContainerWriter& file) {
  const lower::Progress progress =
      options.progress ? options.progress : [](const std::string&, size_t, size_t) {};

  ir::Module optimized;
  for (const std::unique_ptr<ir::Graph>& function : module.functions) {
    HVM_ASSIGN_OR_RETURN(optimized.functions.emplace_back(),
                         OptimizeFor(target, *function, options));
  }
  const auto is_quantized = [](const auto& function) { return passes::HasEncodings(*function); };
  if (options.encoding && options.tuning.log &&
      std::ranges::none_of(optimized.functions, is_quantized)) {
    options.tuning.log(
        true,
        "nothing was quantised: no matmul has a constant matrix of 64 x 16 or more on its right");
  }

  const toolchain::KernelCache cache(options.cache_directory);
  if (target.sm != 0) {
    std::vector<fusion::Group> groups;
    for (const std::unique_ptr<ir::Graph>& function : optimized.functions)
      FuseAll(*function, groups);
    HVM_ASSIGN_OR_RETURN(target.tuned,
                         tune::Tune(groups, target, toolchain, cache, options.tuning, progress));
  }

  std::vector<lower::ScheduledGraph> scheduled;
  for (const std::unique_ptr<ir::Graph>& function : optimized.functions) {
    passes::GatherFromPackedWeights(
        *function, [&](const ir::Node& matmul) { return PackingOf(matmul, target); });
    scheduled.push_back(FuseAndSchedule(*function, target));
  }

  lower::Lowered lowered = lower::Lower(scheduled);
  lowered.program.target = target.name;
  lowered.program.features = target.features;
  if (HasGemm(lowered.program)) lowered.program.features.emplace_back(schema::kGemmFeature);
  lowered.program.min_driver = toolchain.min_driver();
  HVM_RETURN_IF_ERROR(schema::Verify(lowered.program));

  HVM_ASSIGN_OR_RETURN(lowered.program.graph, file.AddCompressed(ir::ToString(optimized)));
  attachments.assets[schema::kDetailsAssetPrefix + target.name] = Encode(lowered.details);
  return lower::WriteSegments(lowered, toolchain, cache, progress, file);
}

absl::Status Attach(const Attachments& attachments, schema::Manifest& manifest,
                    schema::ContainerWriter& file) {
  for (schema::Program& program : manifest.programs) {
    for (schema::Function& function : program.functions) {
      for (schema::TensorSpec& input : function.signature.inputs) {
        input.is_state = attachments.state.contains(input.name);
      }
    }
  }
  for (const auto& [name, contents] : attachments.assets) {
    HVM_ASSIGN_OR_RETURN(const schema::SegmentId data, file.AddCompressed(contents));
    manifest.assets.push_back({name, data});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Compile(const ir::Module& module, const std::string& output,
                     const CompileOptions& options, const Attachments& attachments) {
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
  Attachments all = attachments;
  for (size_t i = 0; i < targets.size(); ++i) {
    try {
      HVM_ASSIGN_OR_RETURN(manifest.programs.emplace_back(),
                           CompileFor(targets[i], *toolchains[i], module, options, all, file));
    } catch (const ir::GraphError& error) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot compile for ", targets[i].name, ": ", error.what()));
    }
  }
  HVM_RETURN_IF_ERROR(Attach(all, manifest, file));
  return std::move(file).Finish(manifest);
}

}  // namespace hvm
