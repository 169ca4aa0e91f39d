// Errors on their way to the user.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "hvm/hvm.h"

namespace hvm::cli {

// The outcome of a call of the C interface. Frees `error`.
inline absl::Status TakeError(hvm_error* error) {
  if (error == nullptr) return absl::OkStatus();
  absl::Status status = absl::UnknownError(hvm_error_get_message(error));
  hvm_error_free(error);
  return status;
}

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
