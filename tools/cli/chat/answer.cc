#include "tools/cli/chat/answer.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "tools/cli/chat/interruptions.h"
#include "tools/cli/printable.h"
#include "tools/server/conversation/chat_style.h"
#include "tools/server/reply/constraint.h"
#include "tools/server/reply/reply_parser.h"

namespace hvm::cli {
namespace {

// A pipe gets the text exactly. False if it could not be written.
bool Show(std::FILE* stream, const std::string& text) {
  absl::FPrintF(stream, "%s", isatty(fileno(stream)) != 0 ? Inert(text) : text);
  return std::fflush(stream) == 0;
}

// Has the model's markers kept in its text, and a constraint begin after its reasoning.
std::shared_ptr<const server::ReplyRules> PrepareChat(const Generator& generator, Request& chat) {
  const server::ReasoningFormat& format = *server::FindChatStyle(generator).reasoning;
  chat.kept_tokens = server::Markers(format, nullptr);
  if (chat.constraint) chat.constraint = server::AfterReasoning(format, *chat.constraint);
  server::ConstrainAfterOpenReasoning(generator, format, chat);
  return std::make_shared<const server::ReplyRules>(server::ReplyRules{.reasoning = &format});
}

// Sends a chat's reasoning to standard error, so that standard output has only the answer.
class ReasoningFilter {
 public:
  ReasoningFilter(server::ReplyParser parser, bool shows)
      : parser_(std::move(parser)), shows_(shows) {}

  // What there is of the answer in this much more of the reply.
  std::string Take(std::string_view text, bool is_last = false) {
    std::string answer;
    for (const server::Part& part : parser_.Push(text, is_last)) {
      if (part.kind == server::Part::Kind::kText) {
        answer += part.text;
      } else if (shows_) {
        Show(stderr, part.text);
        is_in_line_ = true;
      }
    }
    if ((is_last || !answer.empty()) && std::exchange(is_in_line_, false)) Show(stderr, "\n");
    return answer;
  }

  bool is_reasoning() const { return parser_.is_reasoning(); }

 private:
  server::ReplyParser parser_;
  const bool shows_;
  bool is_in_line_ = false;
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

Answer PrintAnswer(const Generator& generator, Request request, const RunFlags& flags,
                   bool can_interrupt) {
  const auto rules = request.messages ? PrepareChat(generator, request) : nullptr;
  Generation generation =
      can_interrupt ? Interruptions::Submit(generator, request) : generator.Submit(request);
  Answer answer = {.prompt = generation.prompt()};
  std::optional<ReasoningFilter> filter;
  if (rules) {
    const bool is_open = OpensReasoning(generator, *rules->reasoning, request, answer.prompt);
    filter.emplace(server::ReplyParser(rules, is_open), !flags.json);
  }
  const size_t echoes = request.echo == HVM_ECHO_NONE ? 0 : answer.prompt.size();
  std::string reply;
  while (auto token = can_interrupt ? Interruptions::Next(generation) : generation.Next()) {
    answer.text += token->text;
    std::string text = token->text;
    if (filter && answer.tokens.size() >= echoes) {
      reply += text;
      answer.content += text = filter->Take(text);
    }
    // A model with no tokenizer has no text, so ids are answered with ids.
    if (!flags.prompt_ids.empty()) {
      text = absl::StrFormat("%s%d", answer.tokens.empty() ? "" : ",", token->id);
    }
    if (!flags.json && !Show(stdout, text)) generation.Cancel();
    answer.tokens.push_back(*std::move(token));
  }
  answer.finish = generation.finish();
  if (answer.finish == HVM_FINISH_NOT_YET) answer.finish = HVM_FINISH_CANCELLED;
  std::string rest = filter ? filter->Take("", /*is_last=*/true) : "";
  // Under a constraint reasoning cannot end a reply, so this was none: it only looked like some.
  if (filter && filter->is_reasoning() && request.constraint &&
      answer.finish == HVM_FINISH_END_TOKEN) {
    rest = reply;
  }
  answer.content += rest;
  Show(stdout, (flags.json ? ToJson(answer) : rest) + "\n");
  RemarkOnLength(answer, request, flags);
  return answer;
}

}  // namespace hvm::cli
