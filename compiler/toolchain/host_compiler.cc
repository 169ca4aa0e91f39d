#include "compiler/toolchain/host_compiler.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/toolchain/files.h"
#include "compiler/toolchain/process.h"
#include "schema/base/status.h"

namespace hvm::toolchain {
namespace {

using Words = std::vector<std::string>;

Words Split(const std::string& text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// Without -fno-math-errno and -fno-trapping-math, no loop with a select or a root is vectorised.
// Neither changes a result, as -ffast-math would.
constexpr const char* kCompileFlags =
    "-std=c++20 -O3 -fno-math-errno -fno-trapping-math -ffp-contract=fast -fno-strict-aliasing "
    "-fPIC -nostdinc -fno-exceptions -fno-rtti -fno-threadsafe-statics -w -pipe";
// Leaving out the start files and libstdc++ halves the time that a link takes.
constexpr const char* kLinkFlags = "-shared -nostdlib -s -Wl,-Bsymbolic,-z,defs -lm -lc -lgcc";

Words FeatureFlags(const std::vector<std::string>& features) {
  Words flags;
  for (const std::string& feature : features) {
    if (feature == "x86_64" || feature == "aarch64") continue;
    flags.push_back("-m" + feature);
    if (feature == "avx512f") flags.emplace_back("-mprefer-vector-width=512");
  }
  return flags;
}

// GCC copies an array in 16-byte pieces, and a wider load of what it has just stored then stalls.
// That can triple the time of an epilogue. From version 12 it can be told to move whole vectors.
Words WideMoveFlags(const std::string& version, const std::vector<std::string>& features) {
  constexpr int kFirstGcc = 12;
  // It introduces itself as "c++ (Debian 12.2.0-14) 12.2.0".
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(version, absl::MaxSplits(") ", 1));
  int major = 0;
  const auto has = [&](const char* feature) { return std::ranges::count(features, feature) > 0; };
  if (!absl::SimpleAtoi(parts.second.substr(0, parts.second.find('.')), &major) ||
      major < kFirstGcc || !has("avx")) {
    return {};
  }
  const std::string bits = has("avx512f") ? "512" : "256";
  return {"-mmove-max=" + bits, "-mstore-max=" + bits};
}

class HostCompiler : public Toolchain {
 public:
  HostCompiler(Words command, std::string version, const std::vector<std::string>& features)
      : command_(std::move(command)),
        version_(std::move(version)),
        features_(features),
        flags_(Split(kCompileFlags) + FeatureFlags(features)) {
    if (version_.find("clang") != std::string::npos) {
      // Otherwise it ignores the pragma in RoundedMul.
      flags_.emplace_back("-ffp-contract=fast-honor-pragmas");
    } else {
      flags_ = flags_ + WideMoveFlags(version_, features);
    }
  }

  std::string identity() const override {
    return absl::StrJoin(command_ + flags_ + features_ + Words{kLinkFlags, version_}, " ");
  }

  bool needs_link() const override { return true; }

  absl::StatusOr<std::string> Compile(const Source& source,
                                      const std::vector<Header>& headers) const override {
    HVM_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
    for (const Header& header : headers) {
      HVM_RETURN_IF_ERROR(WriteFile(absl::StrCat(folder.path(), "/", header.path), header.text));
    }
    const std::string input = folder.path() + "/kernel.cc";
    HVM_RETURN_IF_ERROR(WriteFile(input, source.text));
    // Every kernel has a different hvm::kernel::Problem, and the linker must not merge them.
    const std::string own_namespace = "-Dhvm=hvm_" + source.name;
    return Make(folder, flags_ + Words{own_namespace, "-I", folder.path(), "-c", input});
  }

  absl::StatusOr<std::string> Link(const std::vector<std::string>& objects) const override {
    HVM_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
    Words inputs;
    for (const std::string& object : objects) {
      inputs.push_back(absl::StrCat(folder.path(), "/", inputs.size(), ".o"));
      HVM_RETURN_IF_ERROR(WriteFile(inputs.back(), object));
    }
    return Make(folder, inputs + Split(kLinkFlags));
  }

 private:
  absl::StatusOr<std::string> Make(const TemporaryFolder& folder, const Words& arguments) const {
    const std::string output = folder.path() + "/output";
    HVM_RETURN_IF_ERROR(
        RunProcess(command_ + arguments + Words{"-o", output}, &folder.watchdog()).status());
    return ReadFile(output);
  }

  Words command_;
  std::string version_;
  Words features_;
  Words flags_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Toolchain>> FindHostCompiler(
    const std::vector<std::string>& features) {
  const char* variable = std::getenv("CXX");
  const Words chosen = Split(variable != nullptr ? variable : "");
  const std::vector<Words> candidates = chosen.empty()
                                            ? std::vector<Words>{{"c++"}, {"g++"}, {"clang++"}}
                                            : std::vector<Words>{chosen};

  std::string reason = "there is no c++, g++ or clang++ in PATH";
  for (const Words& command : candidates) {
    absl::StatusOr<std::string> version = RunProcess(command + Words{"--version"});
    if (version.ok()) return std::make_unique<HostCompiler>(command, *std::move(version), features);
    if (!chosen.empty() || !absl::IsNotFound(version.status())) {
      reason = std::string(version.status().message());
    }
  }
  return absl::FailedPreconditionError(
      absl::StrCat("compiling for the cpu target needs a C++20 compiler (", reason,
                   "). Install one, as with `sudo apt install g++`, or set CXX to its path"));
}

}  // namespace hvm::toolchain
