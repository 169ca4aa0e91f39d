// Sizes as people read them.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/str_format.h"

namespace hvm::cli {

// "312 bytes", "41.5 kB", "218.9 MB".
inline std::string ByteText(uint64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (count >= 1e9) return absl::StrFormat("%.2f GB", count / 1e9);
  if (count >= 1e6) return absl::StrFormat("%.1f MB", count / 1e6);
  if (count >= 1e3) return absl::StrFormat("%.1f kB", count / 1e3);
  return absl::StrFormat("%d bytes", bytes);
}

}  // namespace hvm::cli
