#include "tools/cli/commands/compile.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "hvm/compiler.h"
#include "hvm/hvm.hpp"
#include "schema/base/status.h"
#include "tools/cli/commands/compilation.h"
#include "tools/cli/errors.h"
#include "tools/cli/files.h"
#include "tools/cli/flags/model_source.h"
#include "tools/cli/printable.h"

namespace hvm::cli {
namespace {

using CachedModel = std::unique_ptr<hvm_cached_model, decltype(&hvm_cached_model_free)>;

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

absl::StatusOr<std::string> TargetOfDevice(const std::string& device) {
  if (device == "cpu") return device;
  if (device == "cuda") return GpuTarget();
  if (int index = 0; device.starts_with("cuda:") && absl::SimpleAtoi(device.substr(5), &index))
    return GpuTarget(index);
  if (!device.empty() && device != "auto") {
    return absl::InvalidArgumentError("the device '" + device +
                                      "' is unknown; use cpu, cuda, cuda:N or auto");
  }
  try {
    return GpuTarget();
  } catch (const Error& error) {
    absl::FPrintF(stderr, "Using the CPU, since no GPU can be used: %s\n", error.what());
    return "cpu";
  }
}

// In the working folder: a file's stem, or the last part of a folder's or a hub model's name.
std::string DefaultOutput(const std::string& source) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(source, error).lexically_normal();
  if (std::filesystem::is_directory(path, error)) {
    if (!path.has_filename()) path = path.parent_path();
  } else if (std::filesystem::exists(path, error)) {
    path = path.stem();
  } else {
    path = absl::StrReplaceAll(source.substr(0, source.find('@')), {{":", "-"}});
  }
  return path.filename().string() + ".hvm";
}

absl::StatusOr<CachedModel> CompileIntoCache(const std::string& source, const BuildFlags& flags,
                                             const std::string& targets) {
  Compilation compilation(flags, targets);
  compilation.AnnounceWork(
      absl::StrFormat("Compiling %s for %s. Later runs will only load it.", source, targets));
  hvm_cached_model* found = nullptr;
  hvm_error* error = hvm_compile_cached(source.c_str(), &compilation.options(), &found);
  CachedModel model(found, hvm_cached_model_free);
  const double seconds = compilation.Finish();
  HVM_RETURN_IF_ERROR(TakeError(error));
  const char* path = hvm_cached_model_get_path(found);
  if (struct stat file; compilation.has_worked() && stat(path, &file) == 0) {
    absl::FPrintF(stderr, "Cached %s (%s) in %.1f s.\n", path, ByteText(file.st_size), seconds);
  }
  return model;
}

}  // namespace

absl::Status CompileCommand(const CompileFlags& flags) {
  if (!flags.dump_passes.empty()) HVM_RETURN_IF_ERROR(MakeEmptyFolder(flags.dump_passes));
  const std::string output = flags.output.empty() ? DefaultOutput(flags.source) : flags.output;
  const std::string targets =
      flags.build.targets.empty() ? DefaultTarget() : absl::StrJoin(flags.build.targets, ",");
  Compilation compilation(flags.build, targets);
  if (!flags.dump_passes.empty()) compilation.options().dump_directory = flags.dump_passes.c_str();
  hvm_error* error = hvm_compile(flags.source.c_str(), output.c_str(), &compilation.options());
  const double seconds = compilation.Finish();
  HVM_RETURN_IF_ERROR(TakeError(error));

  if (struct stat file; stat(output.c_str(), &file) == 0) {
    absl::FPrintF(stderr, "Wrote %s (%s, %s) in %.1f s.\n", output, targets, ByteText(file.st_size),
                  seconds);
  }
  return absl::OkStatus();
}

absl::Status WithCompiled(const std::vector<std::string*>& models, const BuildFlags& flags,
                          const std::string& device, const std::function<absl::Status()>& use) {
  struct Source {
    std::string name;
    std::string* path;
    CachedModel held;
    bool is_mended = false;
  };
  std::string targets = absl::StrJoin(flags.targets, ",");
  std::vector<Source> sources;
  for (std::string* model : models) {
    if (IsCompiled(*model)) continue;
    if (targets.empty()) {
      HVM_ASSIGN_OR_RETURN(targets, TargetOfDevice(device));
    }
    HVM_ASSIGN_OR_RETURN(CachedModel held, CompileIntoCache(*model, flags, targets));
    sources.push_back({*model, model, std::move(held)});
    *model = hvm_cached_model_get_path(sources.back().held.get());
  }
  while (true) {
    try {
      return use();
    } catch (const Error& error) {
      // Only loading reads all of a file, and so finds that its weights are damaged.
      const auto damaged = std::ranges::find_if(sources, [&](const Source& source) {
        return absl::StrContains(error.what(), *source.path + " is damaged");
      });
      if (damaged == sources.end() || std::exchange(damaged->is_mended, true)) throw;
      absl::FPrintF(stderr, "warning: the cached copy of %s is damaged\n", damaged->name);
      std::remove(damaged->path->c_str());
      HVM_ASSIGN_OR_RETURN(damaged->held, CompileIntoCache(damaged->name, flags, targets));
      *damaged->path = hvm_cached_model_get_path(damaged->held.get());
    }
  }
}

}  // namespace hvm::cli
