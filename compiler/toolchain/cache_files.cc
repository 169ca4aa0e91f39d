#include "compiler/toolchain/cache_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace hvm::toolchain {

absl::StatusOr<std::vector<CacheFile>> ListCacheFiles(const std::string& directory) {
  std::vector<CacheFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.find_first_not_of("0123456789abcdef") != kDigestLength) continue;
    for (const std::string_view suffix : {kKernelSuffix, kModelSuffix}) {
      struct stat info = {};
      if (!name.substr(kDigestLength).starts_with(suffix)) continue;
      if (lstat(entry->path().c_str(), &info) != 0) continue;
      files.push_back({.path = entry->path(),
                       .key = name.substr(0, kDigestLength),
                       .suffix = suffix,
                       .bytes = static_cast<uint64_t>(info.st_size),
                       .last_use = {info.st_mtim.tv_sec, info.st_mtim.tv_nsec}});
    }
  }
  if (!error || error == std::errc::no_such_file_or_directory) return files;
  return absl::PermissionDeniedError(
      absl::StrCat("cannot read the cache ", directory, ": ", error.message()));
}

std::vector<CacheFile> ExcessCacheFiles(const std::string& directory, std::string_view suffix,
                                        uint64_t most_bytes) {
  std::vector<CacheFile> files = ListCacheFiles(directory).value_or(std::vector<CacheFile>());
  std::ranges::sort(files, std::greater(), &CacheFile::last_use);
  std::vector<CacheFile> excess;
  uint64_t bytes = 0;
  for (const CacheFile& file : files) {
    if (file.suffix != suffix) continue;
    bytes += file.bytes;
    if (bytes > most_bytes) excess.push_back(file);
  }
  return excess;
}

absl::StatusOr<uint64_t> CacheLimit(const char* variable, uint32_t default_megabytes) {
  uint32_t megabytes = default_megabytes;
  const char* given = std::getenv(variable);
  if (given != nullptr && *given != '\0' && !absl::SimpleAtoi(given, &megabytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat(variable, " is '", given, "'; give a whole number of megabytes"));
  }
  return uint64_t{megabytes} * 1'000'000;
}

}  // namespace hvm::toolchain
