// Compiled kernels on disk, one file each. An entry appears by rename and ends in a checksum, so
// any number of threads and processes may share a cache, and a damaged entry is only a miss.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace hvm::toolchain {

// 32 hexadecimal digits that stand for this list of texts and no other.
std::string Digest(const std::vector<std::string_view>& texts);

class KernelCache {
 public:
  struct Usage {
    uint64_t entries = 0;
    uint64_t bytes = 0;
  };

  // $XDG_CACHE_HOME/hidet-vm or ~/.cache/hidet-vm, or empty for a user who has neither.
  static std::string DefaultDirectory();
  // The most bytes of kernels to keep: $HVM_CACHE_MAX_MB megabytes, or else 2,000.
  static absl::StatusOr<uint64_t> Limit();
  // With an empty `directory`, nothing is kept.
  explicit KernelCache(std::string directory) : directory_(std::move(directory)) {}

  const std::string& directory() const { return directory_; }

  // A key is a Digest of all that the bytes depend on.
  std::optional<std::string> Find(const std::string& key) const;
  // Does nothing if the cache cannot be written.
  void Store(const std::string& key, std::string_view bytes) const;

  // Removes the least recently used entries until the rest fit, as far as it is allowed to.
  void Trim(uint64_t most_bytes) const;

  // These cover the folder's whole models too: see model_cache.h.
  absl::StatusOr<Usage> Measure() const;
  absl::Status Clear() const;

 private:
  std::string directory_;
};

}  // namespace hvm::toolchain
