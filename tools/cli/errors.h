// Says where an error arose.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace hvm::cli {

// Puts "`context`: " before a failure's message.
inline absl::Status InContext(const std::string& context, const absl::Status& status) {
  if (status.ok()) return status;
  return absl::Status(status.code(), context + ": " + std::string(status.message()));
}

template <typename T>
absl::StatusOr<T> InContext(const std::string& context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return InContext(context, result.status());
}

}  // namespace hvm::cli
