// The files in a cache's folder. Each entry is named by its key and a suffix for its kind, and its
// time of modification is that of its last use. Other files there are left alone.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace hvm::toolchain {

inline constexpr size_t kDigestLength = 32;
inline constexpr const char* kKernelSuffix = ".kernel";
inline constexpr const char* kModelSuffix = ".hvm";

// An entry, or the draft of one that a process is writing, or was when it was killed.
struct CacheFile {
  std::filesystem::path path;
  std::string key;
  std::string_view suffix;
  uint64_t bytes;
  std::pair<int64_t, int64_t> last_use;  // Seconds and nanoseconds.
};

absl::StatusOr<std::vector<CacheFile>> ListCacheFiles(const std::string& directory);

// The least recently used files of one kind, without which the rest fit in `most_bytes`.
std::vector<CacheFile> ExcessCacheFiles(const std::string& directory, std::string_view suffix,
                                        uint64_t most_bytes);

// In bytes, from an environment variable that gives megabytes.
absl::StatusOr<uint64_t> CacheLimit(const char* variable, uint32_t default_megabytes);

}  // namespace hvm::toolchain
