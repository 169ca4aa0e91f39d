#include "compiler/toolchain/kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/toolchain/files.h"
#include "schema/base/status.h"

namespace hvm::toolchain {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;
constexpr const char* kSuffix = ".kernel";
constexpr uint32_t kDefaultMegabytes = 2000;

// An entry, or one that a process was writing when it was killed.
bool IsCacheFile(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kDigestLength &&
         name.substr(kDigestLength).starts_with(kSuffix);
}

struct CacheFile {
  fs::path path;
  uint64_t bytes;
  std::pair<int64_t, int64_t> last_use;  // Seconds and nanoseconds.
};

absl::StatusOr<std::vector<CacheFile>> ListFiles(const std::string& directory) {
  std::vector<CacheFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    struct stat info = {};
    if (!IsCacheFile(path.filename().string()) || lstat(path.c_str(), &info) != 0) continue;
    files.push_back(
        {path, static_cast<uint64_t>(info.st_size), {info.st_mtim.tv_sec, info.st_mtim.tv_nsec}});
  }
  if (!error || error == std::errc::no_such_file_or_directory) return files;
  return absl::PermissionDeniedError(
      absl::StrCat("cannot read the kernel cache ", directory, ": ", error.message()));
}

}  // namespace

std::string Digest(const std::vector<std::string_view>& texts) {
  std::vector<XXH128_hash_t> hashes;
  for (const std::string_view text : texts)
    hashes.push_back(XXH3_128bits(text.data(), text.size()));
  const XXH128_hash_t hash = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_hash_t));
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

std::string KernelCache::DefaultDirectory() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return absl::StrCat(cache, "/hidet-vm");
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home == '/') return absl::StrCat(home, "/.cache/hidet-vm");
  return "";
}

absl::StatusOr<uint64_t> KernelCache::Limit() {
  uint32_t megabytes = kDefaultMegabytes;
  const char* given = std::getenv("HVM_CACHE_MAX_MB");
  if (given != nullptr && *given != '\0' && !absl::SimpleAtoi(given, &megabytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat("HVM_CACHE_MAX_MB is '", given, "'; give a whole number of megabytes"));
  }
  return uint64_t{megabytes} * 1'000'000;
}

std::optional<std::string> KernelCache::Find(const std::string& key) const {
  if (directory_.empty()) return std::nullopt;
  const std::string path = absl::StrCat(directory_, "/", key, kSuffix);
  const absl::StatusOr<std::string> entry = ReadFile(path);
  if (!entry.ok() || entry->size() < kDigestLength) return std::nullopt;
  std::string bytes = entry->substr(0, entry->size() - kDigestLength);
  if (!entry->ends_with(Digest({key, bytes}))) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // For Trim.
  return bytes;
}

void KernelCache::Store(const std::string& key, std::string_view bytes) const {
  if (directory_.empty()) return;
  const std::string path = absl::StrCat(directory_, "/", key, kSuffix);
  WriteFile(path, std::string(bytes) + Digest({key, bytes})).IgnoreError();
}

absl::StatusOr<KernelCache::Usage> KernelCache::Measure() const {
  HVM_ASSIGN_OR_RETURN(const std::vector<CacheFile> files, ListFiles(directory_));
  Usage usage;
  for (const CacheFile& file : files) {
    usage.bytes += file.bytes;
    if (file.path.extension() == kSuffix) ++usage.entries;
  }
  return usage;
}

void KernelCache::Trim(uint64_t most_bytes) const {
  std::vector<CacheFile> files = ListFiles(directory_).value_or(std::vector<CacheFile>());
  std::ranges::sort(files, std::greater(), &CacheFile::last_use);
  uint64_t bytes = 0;
  for (const CacheFile& file : files) {
    std::error_code ignored;
    bytes += file.bytes;
    if (bytes > most_bytes) fs::remove(file.path, ignored);
  }
}

absl::Status KernelCache::Clear() const {
  HVM_ASSIGN_OR_RETURN(const std::vector<CacheFile> files, ListFiles(directory_));
  for (const CacheFile& file : files) {
    std::error_code error;
    fs::remove(file.path, error);
    if (error) {
      return absl::PermissionDeniedError(
          absl::StrCat("cannot remove ", file.path.string(), ": ", error.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace hvm::toolchain
