#include "compiler/toolchain/build.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "schema/base/status.h"

namespace hvm::toolchain {
namespace {

void RunInParallel(size_t count, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) task(i);
  };
  std::vector<std::future<void>> workers(std::min(count, UsableCores()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
}

absl::StatusOr<std::string> Cached(const KernelCache& cache, const std::string& key,
                                   const std::function<absl::StatusOr<std::string>()>& make) {
  if (std::optional<std::string> found = cache.Find(key)) return *std::move(found);
  HVM_ASSIGN_OR_RETURN(std::string made, make());
  cache.Store(key, made);
  return made;
}

absl::StatusOr<std::string> Compile(const Toolchain& toolchain, const Source& source,
                                    const KernelCache& cache) {
  const std::string identity = toolchain.identity();
  const std::vector<Header> headers = IncludedBy(source.text);
  std::vector<std::string_view> inputs = {"compile", identity, source.name, source.text};
  for (const Header& header : headers) inputs.emplace_back(header.text);

  absl::StatusOr<std::string> binary =
      Cached(cache, Digest(inputs), [&] { return toolchain.Compile(source, headers); });
  if (!absl::IsInternal(binary.status())) return binary;
  // Only a user's source names its file, and the compiler's messages then point into that.
  if (source.text.find("\n#line ") != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot compile a custom operator: ", binary.status().message()));
  }
  return absl::InternalError(absl::StrCat("cannot compile the kernel ", source.name, ": ",
                                          binary.status().message(), "\nIts source is:\n",
                                          source.text));
}

absl::StatusOr<std::string> Link(const Toolchain& toolchain,
                                 const std::vector<std::string>& objects,
                                 const KernelCache& cache) {
  const std::string identity = toolchain.identity();
  std::vector<std::string_view> inputs = {"link", identity};
  inputs.insert(inputs.end(), objects.begin(), objects.end());
  return Cached(cache, Digest(inputs), [&] { return toolchain.Link(objects); });
}

}  // namespace

size_t UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::vector<absl::StatusOr<std::string>> CompileEach(const Toolchain& toolchain,
                                                     const std::vector<Source>& sources,
                                                     const KernelCache& cache,
                                                     const Progress& progress) {
  std::vector<absl::StatusOr<std::string>> binaries(sources.size());
  std::mutex reporting;
  size_t done = 0;
  if (progress && !sources.empty()) progress(done, sources.size());
  RunInParallel(sources.size(), [&](size_t i) {
    binaries[i] = Compile(toolchain, sources[i], cache);
    const std::scoped_lock lock(reporting);
    if (progress) progress(++done, sources.size());
  });
  return binaries;
}

absl::StatusOr<std::vector<std::string>> Build(const Toolchain& toolchain,
                                               const std::vector<Source>& sources,
                                               const KernelCache& cache, const Progress& progress) {
  HVM_ASSIGN_OR_RETURN(const uint64_t cache_limit, KernelCache::Limit());
  const absl::Cleanup trim = [&] { cache.Trim(cache_limit); };
  std::vector<std::string> binaries;
  for (absl::StatusOr<std::string>& binary : CompileEach(toolchain, sources, cache, progress)) {
    HVM_ASSIGN_OR_RETURN(binaries.emplace_back(), std::move(binary));
  }
  if (binaries.empty() || !toolchain.needs_link()) return binaries;
  HVM_ASSIGN_OR_RETURN(std::string linked, Link(toolchain, binaries, cache));
  return std::vector{std::move(linked)};
}

}  // namespace hvm::toolchain
