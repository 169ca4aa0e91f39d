#include "compiler/api/cached_compile.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/api/fingerprints.h"
#include "compiler/api/source_model.h"
#include "compiler/frontend/checkpoint/import.h"
#include "compiler/frontend/checkpoint/source.h"
#include "compiler/toolchain/kernel_cache.h"
#include "schema/base/status.h"

namespace hvm {
namespace {

using toolchain::Digest;
using toolchain::ModelEntry;

struct Dependency {
  SourceFile file;
  std::string fingerprint;
};

// In the order in which they were first consulted.
using Dependencies = std::vector<Dependency>;

// It does not say where the source is, so that one model reached by two paths is kept once.
std::string ModelKey(const std::string& settings, const Dependencies& dependencies) {
  std::vector<std::string> parts = {"model", settings};
  for (const auto& [file, fingerprint] : dependencies) {
    const bool is_checkpoint = !file.checkpoint.empty();
    parts.push_back(is_checkpoint ? file.name : file.name.substr(file.name.rfind('/') + 1));
    parts.emplace_back(is_checkpoint && hf::IsHubName(file.checkpoint) ? "hub" : "local");
    parts.push_back(fingerprint);
  }
  return Digest({parts.begin(), parts.end()});
}

std::string ListKey(const std::string& settings, const std::string& source,
                    const hvm_compile_options& given) {
  std::error_code unknown;
  const std::string folder =
      hf::IsHubName(source) ? "" : std::filesystem::current_path(unknown).string();
  std::vector<std::string_view> parts = {"list", settings, folder, source,
                                         hf::IsCheckpoint(source) ? "checkpoint" : "onnx"};
  parts.insert(parts.end(), given.operators, given.operators + given.operator_count);
  return Digest(parts);
}

std::string EncodeList(const Dependencies& dependencies) {
  std::string list;
  for (const auto& [file, fingerprint] : dependencies) {
    for (const std::string& field : {file.checkpoint, file.name, fingerprint}) list += field + '\0';
  }
  return list;
}

// The list's files, if each is as it was. A hub's are asked for as an import would ask, in the same
// order, so nothing is downloaded that the import would not need.
std::optional<Dependencies> CheckList(const std::string& list, const hf::Reporter& reporter) {
  const std::vector<std::string> fields = absl::StrSplit(list, '\0');
  std::map<std::string, hf::Source> checkpoints;
  Dependencies dependencies;
  for (size_t i = 0; i + 3 < fields.size(); i += 3) {
    SourceFile file = {.checkpoint = fields[i], .name = fields[i + 1], .path = fields[i + 1]};
    if (!file.checkpoint.empty()) {
      try {
        hf::Source& checkpoint =
            checkpoints.try_emplace(file.checkpoint, file.checkpoint, reporter).first->second;
        checkpoint.Fetch(file.name);
        file.path = checkpoint.Path(file.name);
      } catch (const std::runtime_error&) {
        return std::nullopt;  // The import will say what is wrong.
      }
    }
    if (FileFingerprint(file.path) != fields[i + 2]) return std::nullopt;
    dependencies.push_back({file, fields[i + 2]});
  }
  return dependencies;
}

// Weights are read as the output is written, long after their fingerprints were taken.
absl::Status RequireUnchanged(const Dependencies& dependencies) {
  for (const auto& [file, fingerprint] : dependencies) {
    if (FileFingerprint(file.path) == fingerprint) continue;
    return absl::FailedPreconditionError(
        absl::StrCat(file.path, " changed while it was being compiled; try again"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelEntry> CompileCached(const std::string& source,
                                         const hvm_compile_options& given,
                                         const CompileOptions& options) {
  const std::string& directory = options.cache_directory;
  if (directory.empty()) {
    return absl::FailedPreconditionError(
        "there is no cache to compile into; set XDG_CACHE_HOME to a writable folder");
  }
  if (!options.dump_directory.empty()) {
    return absl::InvalidArgumentError("`dump_directory` is for hvm_compile, which always compiles");
  }
  HVM_ASSIGN_OR_RETURN(const std::string settings, SettingsFingerprint(given, options));
  const toolchain::KernelCache lists(directory);
  const std::string list_key = ListKey(settings, source, given);
  if (const std::optional<std::string> list = lists.Find(list_key)) {
    if (const auto known = CheckList(*list, {options.progress, options.tuning.log})) {
      HVM_ASSIGN_OR_RETURN(ModelEntry entry,
                           ModelEntry::Hold(directory, ModelKey(settings, *known)));
      if (entry.Find()) return entry;
    }
  }

  Dependencies dependencies;
  std::set<std::pair<std::string, std::string>> seen;
  const auto consult = [&](const SourceFile& file) {
    if (seen.emplace(file.checkpoint, file.name).second)
      dependencies.push_back({file, FileFingerprint(file.path)});
  };
  HVM_ASSIGN_OR_RETURN(SourceModel model, ImportSource(source, given, options, consult));
  HVM_ASSIGN_OR_RETURN(ModelEntry entry,
                       ModelEntry::Hold(directory, ModelKey(settings, dependencies)));
  const auto write = [&](const std::string& draft) {
    HVM_RETURN_IF_ERROR(Compile(model.module, draft, model.options, std::move(model.assets)));
    return RequireUnchanged(dependencies);
  };
  HVM_RETURN_IF_ERROR(entry.Fill(write, [&] {
    if (options.progress) options.progress("waiting for another process to compile it", 0, 1);
  }));
  lists.Store(list_key, EncodeList(dependencies));
  return entry;
}

}  // namespace hvm
