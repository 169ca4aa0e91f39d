// /v1/chat/completions and /v1/completions.
#include <algorithm>
#include <memory>
#include <utility>

#include "tools/server/conversation/generate.h"
#include "tools/server/conversation/prompt.h"
#include "tools/server/endpoints.h"
#include "tools/server/openai/chat_messages.h"
#include "tools/server/openai/completion_writer.h"
#include "tools/server/openai/shared_fields.h"
#include "tools/server/reply/constraint.h"

namespace hvm::server {
namespace {

constexpr int kMaxChoices = 128;
constexpr size_t kMaxPrompts = 128;
constexpr int kMaxAlternatives = 20;
constexpr int kDefaultTextTokens = 16;  // OpenAI's.

std::optional<Field> FindMaxTokens(Fields& fields) {
  std::optional<Field> older = fields.Find("max_tokens");
  std::optional<Field> newer = fields.Find("max_completion_tokens");
  if (older && newer && older->Integer(0, INT32_MAX) != newer->Integer(0, INT32_MAX)) {
    throw BadField("max_tokens", "and `max_completion_tokens` differ; give one of them");
  }
  return newer ? newer : older;
}

// Keeps the last tokens. With -1, as many as leave room for the answer.
void Truncate(Fields& fields, Inquiry& inquiry, Request& prompt) {
  const ServedModel& model = *inquiry.model;
  const std::optional<Field> limit = fields.Find("truncate_prompt_tokens");
  if (!limit) return;
  int64_t kept = limit->Integer(-1, INT32_MAX);
  if (kept == 0) throw limit->Unexpected("a number of tokens, or -1 for as many as fit");
  if (kept < 0) {
    kept = std::max<int64_t>(
        model.generator->stats().context_length - std::max(prompt.max_tokens, 1), 1);
  }
  std::vector<int32_t> tokens = prompt.tokens.empty() ? EncodePrompt(model, prompt) : prompt.tokens;
  if (std::ssize(tokens) <= kept) return;
  if (prompt.messages) {
    prompt.tokens_are_chat = true;
    inquiry.continues_reasoning |=
        OpensReasoning(*model.generator, *inquiry.rules->reasoning, prompt, tokens);
  }
  prompt.text = prompt.messages = prompt.tools = prompt.template_variables = std::nullopt;
  prompt.tokens.assign(tokens.end() - kept, tokens.end());
}

// What both endpoints take.
CompletionStyle ReadCommonFields(Fields& fields, Inquiry& inquiry) {
  Request& request = inquiry.prompts.front();
  if (const auto stop = fields.Find("stop")) request.stop_strings = ReadStopStrings(*stop);
  if (const auto n = fields.Find("n"))
    inquiry.choices = static_cast<int>(n->Integer(1, kMaxChoices));
  CompletionStyle style = {
      .model = inquiry.model,
      .streams = inquiry.streams,
      .gives_token_ids = fields.Flag("return_token_ids") || !inquiry.model->has_tokenizer};
  if (const auto options = fields.Find("stream_options")) {
    style.streams_usage = Fields(*options).Flag("include_usage") && style.streams;
  }
  fields.Ignore({"user", "metadata", "store", "service_tier", "safety_identifier",
                 "prompt_cache_retention", "prompt_cache_options"});
  return style;
}

std::unique_ptr<AnswerWriter> ReadChatRequest(const Call& call, Fields& fields, Inquiry& inquiry) {
  CompletionStyle style = ReadCommonFields(fields, inquiry);
  SetPrompt(ReadChat(fields), inquiry);
  style.is_chat = true;
  style.may_call = !inquiry.rules->tools.empty();
  Request& request = inquiry.prompts.front();
  if (const auto most = FindMaxTokens(fields)) {
    request.max_tokens = static_cast<int>(most->Integer(1, INT32_MAX));
  }
  Truncate(fields, inquiry, request);
  style.gives_log_probabilities = fields.Flag("logprobs");
  if (const auto count = fields.Find("top_logprobs")) {
    request.alternatives = static_cast<int>(count->Integer(0, kMaxAlternatives));
    if (request.alternatives > 0 && !style.gives_log_probabilities) {
      throw BadField("top_logprobs", "needs `logprobs` to be true");
    }
  }
  fields.Allow("modalities", JsonArray(1, "text"));
  fields.Allow("verbosity", "medium");
  fields.Ignore({"prediction"});  // It only saves time.
  return NewCompletionWriter(style, inquiry, call.max_answer_bytes);
}

std::unique_ptr<AnswerWriter> ReadTextRequest(const Call& call, Fields& fields, Inquiry& inquiry) {
  CompletionStyle style = ReadCommonFields(fields, inquiry);
  Request request = std::move(inquiry.prompts.front());
  const std::optional<Field> most = FindMaxTokens(fields);
  const bool echoes = fields.Flag("echo");
  request.max_tokens =
      most ? static_cast<int>(most->Integer(echoes ? 0 : 1, INT32_MAX)) : kDefaultTextTokens;
  if (const auto count = fields.Find("logprobs"); count && count->json() != false) {
    style.gives_log_probabilities = true;
    request.alternatives = static_cast<int>(count->Integer(0, kMaxAlternatives));
  }
  // The library's echo computes the whole prompt afresh, so a plain one is left to the writer.
  if (request.max_tokens == 0) {
    request.echo = HVM_ECHO_PROMPT_ONLY;
  } else if (echoes && style.gives_log_probabilities) {
    request.echo = HVM_ECHO_PROMPT;
  }
  style.echoes = echoes && request.echo == HVM_ECHO_NONE;
  if (const std::optional<Rule> format = ReadTextFormat(fields.Find("response_format"))) {
    request.constraint = ConstraintOf(*format);
    inquiry.constrained_fields = {format->field};
  }
  inquiry.prompts.clear();
  for (Text& prompt : ReadTexts(fields.Get("prompt"), kMaxPrompts)) {
    Request& added = inquiry.prompts.emplace_back(request);
    added.text = std::move(prompt.text);
    added.tokens = std::move(prompt.tokens);
    Truncate(fields, inquiry, added);
  }
  fields.Allow("best_of", inquiry.choices);
  fields.Allow("suffix", "");
  return NewCompletionWriter(style, inquiry, call.max_answer_bytes);
}

}  // namespace

void CompleteChat(const Call& call) { Generate(call, ReadChatRequest); }

void CompleteText(const Call& call) { Generate(call, ReadTextRequest); }

}  // namespace hvm::server
