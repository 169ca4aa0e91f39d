// Early returns for absl::Status and absl::StatusOr.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define HVM_RETURN_IF_ERROR(expression)                             \
  do {                                                              \
    if (absl::Status hvm_status = (expression); !hvm_status.ok()) { \
      return hvm_status;                                            \
    }                                                               \
  } while (false)

// `HVM_ASSIGN_OR_RETURN(auto file, Open(path));`
#define HVM_ASSIGN_OR_RETURN(target, expression) \
  HVM_ASSIGN_OR_RETURN_AS(HVM_JOIN(hvm_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `result` and `target` are declarations.
#define HVM_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return std::move(result).status();      \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define HVM_JOIN(a, b) HVM_JOIN_EXPANDED(a, b)
#define HVM_JOIN_EXPANDED(a, b) a##b
