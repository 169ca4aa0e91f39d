#include "tools/cli/chat/answer.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "tools/cli/chat/interruptions.h"
#include "tools/cli/printable.h"

namespace hvm::cli {
namespace {

constexpr std::string_view kThink = "<think>";
constexpr std::string_view kThinkEnd = "</think>";

// A pipe gets the text exactly. False if it could not be written.
bool Show(std::FILE* stream, const std::string& text) {
  absl::FPrintF(stream, "%s", isatty(fileno(stream)) != 0 ? Inert(text) : text);
  return std::fflush(stream) == 0;
}

// A constraint begins after the reasoning. That goes to standard error, so that standard output has
// nothing but what the constraint allows.
class ReasoningFilter {
 public:
  ReasoningFilter(const Generator& generator, const Request& request,
                  const std::vector<int32_t>& prompt)
      : generator_(generator) {
    if (!request.constraint || !request.messages) return;
    std::string text;
    for (const int32_t token : prompt) text += generator.TokenBytes(token);
    const bool is_open = std::string(absl::StripAsciiWhitespace(text)).ends_with(kThink);
    stage_ = is_open ? Stage::kReasoning : Stage::kOpening;
  }

  // What there is to show of the answer after this token.
  std::string Take(const Token& token) {
    if (stage_ == Stage::kAnswer) return token.text;
    // A marker that is a special token has no text.
    const std::string bytes = token.text.empty() ? generator_.TokenBytes(token.id) : "";
    return Add(bytes == kThink || bytes == kThinkEnd ? bytes : token.text, /*ends=*/false);
  }

  std::string Finish(hvm_finish finish) {
    std::string rest = Add("", /*ends=*/true);
    // Reasoning cannot end the answer, so this was none: the model does not know the markers.
    return stage_ == Stage::kReasoning && finish == HVM_FINISH_END_TOKEN ? held_ : rest;
  }

 private:
  enum class Stage : uint8_t { kOpening, kReasoning, kGap, kAnswer };

  std::string Add(const std::string& text, bool ends) {
    held_ += text;
    if (stage_ == Stage::kOpening) {
      if (!ends && held_.size() < kThink.size() && kThink.starts_with(held_)) return "";
      stage_ = held_.starts_with(kThink) ? Stage::kReasoning : Stage::kAnswer;
    }
    if (stage_ == Stage::kReasoning) {
      const size_t end = held_.find(kThinkEnd);
      const size_t stop = end == std::string::npos ? held_.size() : end + kThinkEnd.size();
      Show(stderr, held_.substr(shown_, stop - shown_));
      shown_ = stop;
      if (end != std::string::npos || ends) Show(stderr, "\n");
      if (end == std::string::npos) return "";
      held_.erase(0, stop);
      stage_ = Stage::kGap;
    }
    if (stage_ == Stage::kGap) {
      held_.erase(0, held_.find_first_not_of('\n'));
      if (!held_.empty()) stage_ = Stage::kAnswer;
    }
    return std::exchange(held_, "");
  }

  const Generator& generator_;
  Stage stage_ = Stage::kAnswer;
  std::string held_;
  size_t shown_ = 0;  // Of the reasoning.
};

void RemarkOnLength(const Answer& answer, const Request& request, const RunFlags& flags) {
  const int64_t generated =
      std::ssize(answer.tokens) - (request.echo == HVM_ECHO_NONE ? 0 : std::ssize(answer.prompt));
  if (answer.finish != HVM_FINISH_LENGTH || generated == flags.decoder.request.max_tokens) return;
  absl::FPrintF(stderr, "Stopped after %d tokens: %s.\n", generated,
                generated == request.max_tokens ? "--max-tokens allows more"
                                                : "the context or the KV cache is full");
}

}  // namespace

Answer PrintAnswer(const Generator& generator, const Request& request, const RunFlags& flags,
                   bool can_interrupt) {
  Generation generation =
      can_interrupt ? Interruptions::Submit(generator, request) : generator.Submit(request);
  Answer answer = {.prompt = generation.prompt()};
  ReasoningFilter filter(generator, request, answer.prompt);
  while (auto token = can_interrupt ? Interruptions::Next(generation) : generation.Next()) {
    answer.text += token->text;
    if (!flags.json) {
      // A model with no tokenizer has no text, so ids are answered with ids.
      const char* separator = answer.tokens.empty() ? "" : ",";
      const std::string text = flags.prompt_ids.empty()
                                   ? filter.Take(*token)
                                   : absl::StrFormat("%s%d", separator, token->id);
      if (!Show(stdout, text)) generation.Cancel();
    }
    answer.tokens.push_back(*std::move(token));
  }
  answer.finish = generation.finish();
  if (answer.finish == HVM_FINISH_NOT_YET) answer.finish = HVM_FINISH_CANCELLED;
  Show(stdout, (flags.json ? ToJson(answer) : filter.Finish(answer.finish)) + "\n");
  RemarkOnLength(answer, request, flags);
  return answer;
}

}  // namespace hvm::cli
