#include "vm/llm/request.h"

#include <algorithm>

#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

absl::Status CheckStopStrings(const std::vector<std::string>& stops, const Language& language) {
  if (stops.empty()) return absl::OkStatus();
  // They are matched on the thread that serves every request.
  constexpr size_t kMaxStops = 1024;
  constexpr size_t kMaxStopBytes = 4096;
  if (stops.size() > kMaxStops) {
    return Invalid("there are ", stops.size(), " stop strings, but the limit is ", kMaxStops);
  }
  for (const std::string& stop : stops) {
    if (stop.empty()) return Invalid("a stop string is empty; leave it out");
    if (stop.size() > kMaxStopBytes) {
      return Invalid("a stop string has ", stop.size(), " bytes, but the limit is ", kMaxStopBytes);
    }
    if (text::ValidPrefix(stop) < stop.size()) return Invalid("a stop string is not UTF-8");
  }
  return Prefixed("cannot use stop strings", language.tokenizer.status());
}

absl::Status CheckAnswerLength(const Request& request, const schema::Sampling& own) {
  const int32_t most = request.max_tokens;
  if (most < 0) return Invalid("`max_tokens` is ", most, "; give 1 or more, or 0 for no limit");
  if (most > 0 && !request.answer.empty())
    return Invalid("give `answer` or `max_tokens`, not both");
  if (request.echo == Echo::kPromptOnly && !request.answer.empty()) {
    return Invalid("the request has an `answer`, but asks for its prompt alone");
  }
  // The model's own minimum yields to the request's maximum.
  const int32_t least = request.decoding.sampling.min_tokens;
  if (most > 0 && least > most && least != own.min_tokens) {
    return Invalid("`min_tokens` is ", least, ", but `max_tokens` is only ", most);
  }
  return absl::OkStatus();
}

template <typename T>
void Extend(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

absl::StatusOr<Request> Complete(Request request, const Language& language) {
  const schema::LanguageModel& model = language.description;
  HVM_RETURN_IF_ERROR(language.CheckIds(request.prompt));
  HVM_RETURN_IF_ERROR(language.CheckIds(request.answer));
  HVM_RETURN_IF_ERROR(Prefixed("`stop_tokens`", language.CheckIds(request.stop_tokens)));
  const std::vector<int32_t> own_ends = language.EndTokens(request.is_chat);
  request.decoding.end_tokens = request.stop_tokens;
  Extend(request.decoding.end_tokens, own_ends);
  if (!request.ignores_end && request.answer.empty()) {
    Extend(request.stop_tokens, own_ends);
    Extend(request.stop_strings, model.stop_strings);
  }
  HVM_RETURN_IF_ERROR(CheckDecoding(request.decoding, model.vocabulary));
  HVM_RETURN_IF_ERROR(CheckStopStrings(request.stop_strings, language));
  HVM_RETURN_IF_ERROR(CheckAnswerLength(request, model.sampling));
  return request;
}

absl::StatusOr<int32_t> MaxLength(const Request& request, int32_t context, int32_t capacity) {
  const int64_t prompt = std::ssize(request.prompt);
  if (prompt == 0) return Invalid("the prompt has no tokens; give at least one");
  const int64_t given = std::ssize(request.answer);
  const bool samples = given == 0 && request.echo != Echo::kPromptOnly;
  const int64_t least = prompt + (samples ? 1 : given);
  if (least > context && given > 0) {
    return Invalid("the prompt and the given answer have ", least,
                   " tokens, but the model's context holds ", context);
  }
  if (least > context) {
    return Invalid("the prompt has ", prompt, " tokens, but the model's context holds ", context,
                   ", the answer included; shorten the prompt");
  }
  if (least > capacity) {
    return Invalid("the KV cache's budget holds ", capacity, " tokens, but ", prompt,
                   " of prompt and ", least - prompt,
                   " of answer need more; raise the budget or shorten the prompt");
  }
  if (!samples) return static_cast<int32_t>(least);
  if (request.max_tokens == 0) return capacity;
  return static_cast<int32_t>(std::min<int64_t>(prompt + request.max_tokens, capacity));
}

}  // namespace hvm::vm::llm
