// Errors on their way to a client. The server throws them, as hvm.hpp throws hvm::Error.
#pragma once

#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"

namespace hvm::server {

enum class Status : int {
  kOk = 200,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kRequestTimeout = 408,
  kContentTooLarge = 413,
  kUnsupportedMediaType = 415,
  kTooManyRequests = 429,
  kHeadersTooLarge = 431,
  kClientLeft = 499,  // For logs and metrics alone, as nginx has it.
  kInternalError = 500,
  kUnavailable = 503,
};

struct Refusal : std::runtime_error {
  Refusal(Status status, const std::string& message, std::string field = "", std::string code = "")
      : std::runtime_error(message),
        status(status),
        field(std::move(field)),
        code(std::move(code)) {}

  Status status;
  // OpenAI's `param` and `code`. Either may be empty.
  std::string field;
  std::string code;
};

// The message is the field's name, then `pieces`.
template <typename... Pieces>
Refusal BadField(const std::string& field, const Pieces&... pieces) {
  return {Status::kBadRequest, absl::StrCat("`", field, "` ", pieces...), field};
}

// `pieces` say what is full.
template <typename... Pieces>
Refusal Busy(const Pieces&... pieces) {
  return {Status::kTooManyRequests, absl::StrCat(pieces..., "; try again later"), "",
          "rate_limit_exceeded"};
}

}  // namespace hvm::server
