#include "compiler/api/fingerprints.h"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/api/source_model.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/toolchain/kernel_cache.h"
#include "compiler/toolchain/targets.h"
#include "compiler/tune/tune.h"
#include "schema/base/status.h"

namespace hvm {
namespace {

// To hash a larger file would take about as long as to load the model.
constexpr off_t kMostHashedBytes = 64 << 20;

// The notes of this library as it is loaded, among which the linker puts its build ID. The file on
// disk may be a later one.
std::string BuildNotes() {
  std::string notes;
  const auto visit = [](dl_phdr_info* object, size_t, void* found) {
    const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
    const auto own_code = reinterpret_cast<uintptr_t>(&BuildNotes) - object->dlpi_addr;
    const auto holds_it = [&](const auto& part) { return own_code - part.p_vaddr < part.p_memsz; };
    if (std::ranges::none_of(segments, holds_it)) return 0;
    for (const auto& segment : segments) {
      if (segment.p_type != PT_NOTE) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const auto* start = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
      static_cast<std::string*>(found)->append(start, segment.p_memsz);
    }
    return 1;
  };
  dl_iterate_phdr(visit, &notes);
  return notes;
}

}  // namespace

std::string FileFingerprint(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return lstat(path.c_str(), &info) == 0 ? "dangles" : "absent";
  if (info.st_size > kMostHashedBytes) {
    // No program can set a file's ctime back, as `cp -p` and `touch` do its mtime.
    std::error_code gone;
    return absl::StrFormat("%s %d %d %d.%d %d.%d", std::filesystem::canonical(path, gone).string(),
                           info.st_ino, info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec,
                           info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
  }
  try {
    const ir::Bytes file = MapFile(path);
    return toolchain::Digest({{reinterpret_cast<const char*>(file.span.data()), file.span.size()}});
  } catch (const ir::GraphError&) {
    return "unreadable";
  }
}

absl::StatusOr<std::string> SettingsFingerprint(const hvm_compile_options& given,
                                                const CompileOptions& options) {
  static_assert(sizeof(hvm_compile_options) == 144, "Add the new option here, if it matters.");
  std::vector<std::string> parts = {
      BuildNotes(), given.quantize != nullptr ? given.quantize : "",
      absl::StrFormat("%d %d %d %d", given.precision, given.search_space, given.random_weights,
                      given.disable_fusion),
      FileFingerprint(options.tuning.records), tune::TimedGpu(options.tuning)};
  HVM_ASSIGN_OR_RETURN(const onnx::ImportOptions import, OnnxOptionsOf(given));
  for (const auto& [name, dim] : import.dims) {
    parts.push_back(
        absl::StrFormat("%s=%d:%d:%d", name, dim.min, dim.max, dim.typical.value_or(0)));
  }
  HVM_ASSIGN_OR_RETURN(const auto targets, toolchain::ParseTargets(options.targets));
  for (const schedule::Target& target : targets) {
    HVM_ASSIGN_OR_RETURN(const auto toolchain, toolchain::FindToolchain(target));
    parts.push_back(absl::StrCat(target.name, " ", toolchain->identity()));
  }
  return toolchain::Digest({parts.begin(), parts.end()});
}

}  // namespace hvm
