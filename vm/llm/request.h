// What a client asks of a generator, and the checks that it must pass.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "vm/llm/constraint/constraint.h"
#include "vm/llm/language.h"
#include "vm/llm/sampling/decoding.h"

namespace hvm::vm::llm {

// The numbers are those of hvm_echo.
enum class Echo : uint8_t { kNone, kPrompt, kPromptOnly };

// As in hvm_request.
struct Request {
  std::vector<int32_t> prompt;
  bool is_chat = false;  // If so, the answer begins a text. Otherwise it continues one.
  int32_t max_tokens = 0;
  Decoding decoding;
  std::vector<std::string> stop_strings;
  bool ignores_end = false;
  bool keeps_special_tokens = false;
  std::function<void()> notify;
  std::vector<int32_t> answer;
  std::vector<int32_t> stop_tokens;
  Echo echo = Echo::kNone;
  std::string scope;
  uint64_t group = 0;
  std::optional<Constraint> constraint;
  std::vector<int32_t> kept_tokens;
};

// Checks the request, and adds the model's own end tokens and stop strings where they apply.
absl::StatusOr<Request> Complete(Request request, const Language& language);

// The length of the prompt and the longest answer, in a cache that holds `capacity` tokens.
absl::StatusOr<int32_t> MaxLength(const Request& request, int32_t context, int32_t capacity);

}  // namespace hvm::vm::llm
