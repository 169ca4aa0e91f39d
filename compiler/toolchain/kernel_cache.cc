#include "compiler/toolchain/kernel_cache.h"

#include <xxhash.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "compiler/toolchain/files.h"
#include "schema/base/status.h"

namespace hvm::toolchain {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;
constexpr const char* kSuffix = ".kernel";

// An entry, or one that a process was writing when it was killed.
bool IsCacheFile(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kDigestLength &&
         name.substr(kDigestLength).starts_with(kSuffix);
}

absl::StatusOr<std::vector<fs::path>> ListFiles(const std::string& directory) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
    if (IsCacheFile(entry->path().filename().string())) files.push_back(entry->path());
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

std::optional<std::string> KernelCache::Find(const std::string& key) const {
  if (directory_.empty()) return std::nullopt;
  const absl::StatusOr<std::string> entry = ReadFile(absl::StrCat(directory_, "/", key, kSuffix));
  if (!entry.ok() || entry->size() < kDigestLength) return std::nullopt;
  std::string bytes = entry->substr(0, entry->size() - kDigestLength);
  if (!entry->ends_with(Digest({key, bytes}))) return std::nullopt;
  return bytes;
}

void KernelCache::Store(const std::string& key, std::string_view bytes) const {
  if (directory_.empty()) return;
  const std::string path = absl::StrCat(directory_, "/", key, kSuffix);
  WriteFile(path, std::string(bytes) + Digest({key, bytes})).IgnoreError();
}

absl::StatusOr<KernelCache::Usage> KernelCache::Measure() const {
  HVM_ASSIGN_OR_RETURN(const std::vector<fs::path> files, ListFiles(directory_));
  Usage usage;
  for (const fs::path& file : files) {
    std::error_code gone;
    const uint64_t bytes = fs::file_size(file, gone);
    if (gone) continue;
    usage.bytes += bytes;
    if (file.extension() == kSuffix) ++usage.entries;
  }
  return usage;
}

absl::Status KernelCache::Clear() const {
  HVM_ASSIGN_OR_RETURN(const std::vector<fs::path> files, ListFiles(directory_));
  for (const fs::path& file : files) {
    std::error_code error;
    fs::remove(file, error);
    if (error) {
      return absl::PermissionDeniedError(
          absl::StrCat("cannot remove ", file.string(), ": ", error.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace hvm::toolchain
