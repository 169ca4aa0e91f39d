// Builds statuses from pieces of text and numbers.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace hvm::vm {

// The caller's tensors or options are at fault.
template <typename... Pieces>
[[gnu::cold]] absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// This machine lacks something.
template <typename... Pieces>
[[gnu::cold]] absl::Status Unsupported(const Pieces&... pieces) {
  return absl::FailedPreconditionError(absl::StrCat(pieces...));
}

template <typename... Pieces>
[[gnu::cold]] absl::Status OutOfMemory(const Pieces&... pieces) {
  return absl::ResourceExhaustedError(absl::StrCat(pieces...));
}

// The same error, with `context` and a colon before its message.
inline absl::Status Prefixed(const std::string& context, const absl::Status& status) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(context, ": ", status.message()));
}

}  // namespace hvm::vm
