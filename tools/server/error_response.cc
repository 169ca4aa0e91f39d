#include "tools/server/error_response.h"

#include <map>
#include <new>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "hvm/hvm.hpp"
#include "tools/server/json.h"

namespace hvm::server {
namespace {

constexpr const char* kTooLong = "context_length_exceeded";

// The library has no kind of error for it.
bool SaysTooLong(const char* message) {
  return absl::StrContains(message, "the model's context holds") ||
         absl::StrContains(message, "the KV cache's budget holds");
}

// As for routes, empty segments do not count.
std::vector<std::string> SegmentsOf(const std::string& path) {
  return absl::StrSplit(path, '/', absl::SkipEmpty());
}

JsonObject OpenAiError(const Refusal& refusal) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const char* type = refusal.status >= Status::kInternalError     ? "server_error"
                     : refusal.status == Status::kTooManyRequests ? "rate_limit_error"
                                                                  : "invalid_request_error";
  return {{"error", JsonObject{{"message", refusal.what()},
                               {"type", type},
                               {"param", or_null(refusal.field)},
                               {"code", or_null(refusal.code)}}}};
}

JsonObject AnthropicError(const Refusal& refusal) {
  static const std::map<Status, const char*> kTypes = {
      {Status::kUnauthorized, "authentication_error"},
      {Status::kForbidden, "permission_error"},
      {Status::kNotFound, "not_found_error"},
      {Status::kContentTooLarge, "request_too_large"},
      {Status::kTooManyRequests, "rate_limit_error"},
      {Status::kInternalError, "api_error"},
      {Status::kUnavailable, "api_error"}};
  const auto found = kTypes.find(refusal.status);
  const char* type = found == kTypes.end() ? "invalid_request_error" : found->second;
  // Clients know this error by these words.
  const char* opening = refusal.code == kTooLong ? "prompt is too long: " : "";
  JsonObject error = {{"type", type}, {"message", absl::StrCat(opening, refusal.what())}};
  if (!refusal.code.empty()) error["details"] = JsonObject{{"error_code", refusal.code}};
  return {{"type", "error"}, {"error", std::move(error)}};
}

JsonObject ErrorBody(const std::string& path, const Refusal& refusal) {
  if (IsOpenInference(path)) return JsonObject{{"error", refusal.what()}};
  const std::vector<std::string> segments = SegmentsOf(path);
  const bool is_anthropic =
      segments.size() >= 2 && segments[0] == "v1" && segments[1] == "messages";
  return is_anthropic ? AnthropicError(refusal) : OpenAiError(refusal);
}

}  // namespace

bool IsOpenInference(const std::string& path) {
  const std::vector<std::string> segments = SegmentsOf(path);
  return !segments.empty() && segments[0] == "v2" &&
         !(segments.size() == 2 && segments[1] == "rerank");
}

Refusal RefusalOf(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return *refusal;
  if (const auto* failure = dynamic_cast<const Error*>(&error)) {
    switch (failure->kind()) {
      case HVM_ERROR_INVALID_ARGUMENT:
      case HVM_ERROR_UNSUPPORTED:
        return {Status::kBadRequest, error.what(), "", SaysTooLong(error.what()) ? kTooLong : ""};
      case HVM_ERROR_OUT_OF_MEMORY:  // It did not fit even alone.
        return {Status::kContentTooLarge, error.what()};
      default:
        break;
    }
  }
  if (dynamic_cast<const std::bad_alloc*>(&error)) return {Status::kUnavailable, "out of memory"};
  return {Status::kInternalError, error.what()};
}

HttpResponse ErrorResponse(const std::string& path, const Refusal& refusal) {
  HttpResponse response = {Dump(ErrorBody(path, refusal)), refusal.status};
  if (refusal.status == Status::kTooManyRequests) response.headers = {{"Retry-After", "1"}};
  if (refusal.status == Status::kUnauthorized) response.headers = {{"WWW-Authenticate", "Bearer"}};
  if (refusal.status == Status::kUnsupportedMediaType) {
    response.headers = {{"Accept-Encoding", "identity"}};
  }
  return response;
}

}  // namespace hvm::server
