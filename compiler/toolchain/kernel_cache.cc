#include "compiler/toolchain/kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "compiler/toolchain/cache_files.h"
#include "compiler/toolchain/files.h"
#include "schema/base/status.h"

namespace hvm::toolchain {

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
  constexpr uint32_t kDefaultMegabytes = 2000;
  return CacheLimit("HVM_CACHE_MAX_MB", kDefaultMegabytes);
}

std::optional<std::string> KernelCache::Find(const std::string& key) const {
  if (directory_.empty()) return std::nullopt;
  const std::string path = absl::StrCat(directory_, "/", key, kKernelSuffix);
  const absl::StatusOr<std::string> entry = ReadFile(path);
  if (!entry.ok() || entry->size() < kDigestLength) return std::nullopt;
  std::string bytes = entry->substr(0, entry->size() - kDigestLength);
  if (!entry->ends_with(Digest({key, bytes}))) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // For Trim.
  return bytes;
}

void KernelCache::Store(const std::string& key, std::string_view bytes) const {
  if (directory_.empty()) return;
  const std::string path = absl::StrCat(directory_, "/", key, kKernelSuffix);
  WriteFile(path, std::string(bytes) + Digest({key, bytes})).IgnoreError();
}

absl::StatusOr<KernelCache::Usage> KernelCache::Measure() const {
  HVM_ASSIGN_OR_RETURN(const std::vector<CacheFile> files, ListCacheFiles(directory_));
  Usage usage;
  for (const CacheFile& file : files) {
    usage.bytes += file.bytes;
    if (file.path.extension() == file.suffix) ++usage.entries;
  }
  return usage;
}

void KernelCache::Trim(uint64_t most_bytes) const {
  for (const CacheFile& file : ExcessCacheFiles(directory_, kKernelSuffix, most_bytes)) {
    std::error_code ignored;
    std::filesystem::remove(file.path, ignored);
  }
}

absl::Status KernelCache::Clear() const {
  HVM_ASSIGN_OR_RETURN(const std::vector<CacheFile> files, ListCacheFiles(directory_));
  for (const CacheFile& file : files) {
    std::error_code error;
    std::filesystem::remove(file.path, error);
    if (error) {
      return absl::PermissionDeniedError(
          absl::StrCat("cannot remove ", file.path.string(), ": ", error.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace hvm::toolchain
