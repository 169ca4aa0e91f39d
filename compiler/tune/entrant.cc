#include "compiler/tune/entrant.h"

#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schema/assembler.h"
#include "schema/base/status.h"

namespace hvm::tune {
namespace {

constexpr const char* kEntry = "candidate";

std::string SourceOf(const codegen::Launch& launch) {
  return absl::StrCat("#define HVM_ENTRY ", kEntry, "\n", launch.source);
}

}  // namespace

Entrant EntrantOf(const schedule::cuda::Candidate& candidate) {
  codegen::Schedule schedule;
  codegen::Launch launch = candidate.build(schedule);
  return {.launches = {std::move(launch)}, .scratch_bytes = std::move(schedule.scratch_bytes)};
}

void CompileEntrants(const std::vector<Entrant*>& entrants, const toolchain::Toolchain& toolchain,
                     const toolchain::KernelCache& cache, const toolchain::Progress& progress) {
  std::map<std::string_view, size_t> indices;
  std::vector<toolchain::Source> sources;
  for (const Entrant* entrant : entrants) {
    for (const codegen::Launch& launch : entrant->launches) {
      if (!launch.kernel.gemm && indices.emplace(launch.source, sources.size()).second) {
        sources.push_back({kEntry, SourceOf(launch)});
      }
    }
  }
  const std::vector<absl::StatusOr<std::string>> binaries =
      toolchain::CompileEach(toolchain, sources, cache, progress);
  for (Entrant* entrant : entrants) {
    for (const codegen::Launch& launch : entrant->launches) {
      if (launch.kernel.gemm) continue;
      const absl::StatusOr<std::string>& binary = binaries[indices.at(launch.source)];
      entrant->status.Update(binary.status());
      entrant->binaries.push_back(binary.value_or(""));
    }
  }
}

std::string DigestOf(const Entrant& entrant, const std::vector<std::string>& more) {
  if (!entrant.status.ok()) return "";
  std::vector<std::string_view> texts(entrant.binaries.begin(), entrant.binaries.end());
  texts.insert(texts.end(), more.begin(), more.end());
  return toolchain::Digest(texts).substr(0, 12);
}

absl::StatusOr<schema::Container> Bundle(const std::vector<const Entrant*>& entrants,
                                         const std::string& target, const std::string& path) {
  HVM_ASSIGN_OR_RETURN(schema::ContainerWriter writer, schema::ContainerWriter::Create(path));
  schema::Assembler nothing("main", {});
  nothing.Return();
  schema::Program program{.target = target, .functions = {std::move(nothing).Finish()}};
  for (const Entrant* entrant : entrants) {
    auto binary = entrant->binaries.begin();
    for (const codegen::Launch& launch : entrant->launches) {
      schema::Kernel& kernel = program.kernels.emplace_back(launch.kernel);
      for (const auto& argument : launch.arguments) kernel.parameters.push_back(KindOf(argument));
      if (kernel.gemm) continue;
      kernel.name = kEntry;
      HVM_ASSIGN_OR_RETURN(kernel.binary, writer.AddCompressed(*binary++));
      HVM_ASSIGN_OR_RETURN(kernel.source, writer.AddCompressed(SourceOf(launch)));
    }
  }
  program.features = VmFeaturesOf(program);
  HVM_RETURN_IF_ERROR(std::move(writer).Finish({.programs = {std::move(program)}}));
  return schema::Container::Open(path);
}

}  // namespace hvm::tune
