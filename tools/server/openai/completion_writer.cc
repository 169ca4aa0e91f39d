#include "tools/server/openai/completion_writer.h"

#include <algorithm>
#include <ctime>
#include <utility>
#include <vector>

#include "tools/server/openai/choice.h"

namespace hvm::server {
namespace {

// About what a token takes as text, and again as an id.
constexpr int64_t kTokenBytes = 8;
constexpr int64_t kTextBytesPerToken = 4;  // In a prompt of prose.

std::string EchoOf(const CompletionStyle& style, const Request& prompt) {
  if (!style.echoes) return "";
  return prompt.text ? *prompt.text : style.model->generator->Decode(prompt.tokens);
}

// If the answer to `prompt` runs as long as it may.
int64_t ChoiceBytes(const CompletionStyle& style, const Request& prompt) {
  const int64_t context = style.model->generator->stats().context_length;
  int64_t token_bytes = style.gives_token_ids ? 2 * kTokenBytes : kTokenBytes;
  if (style.gives_log_probabilities) {
    token_bytes += (1 + prompt.alternatives) * LogProbabilities::EntryBytes(style.is_chat);
  }
  int64_t tokens = style.is_chat && prompt.max_tokens == 0 ? context : prompt.max_tokens;
  if (style.echoes || prompt.echo != HVM_ECHO_NONE) {
    tokens +=
        prompt.text ? std::ssize(*prompt.text) / kTextBytesPerToken : std::ssize(prompt.tokens);
  }
  return std::min(tokens, context) * token_bytes;
}

Refusal TooLarge(const char* verb, int64_t bytes, int64_t max_bytes) {
  return AnswerTooLarge(verb, bytes, max_bytes,
                        "stream it, or ask for a smaller `max_tokens`, fewer choices or fewer "
                        "log-probabilities",
                        "max_tokens");
}

class CompletionWriter final : public AnswerWriter {
 public:
  CompletionWriter(const CompletionStyle& style, const Inquiry& inquiry, int64_t max_bytes)
      : style_(style), max_bytes_(max_bytes) {
    for (const Request& prompt : inquiry.prompts) {
      const std::string echo = EchoOf(style, prompt);
      Hold(std::ssize(echo) * inquiry.choices);
      for (int i = 0; i < inquiry.choices; ++i)
        choices_.emplace_back(style_, choices_.size(), echo);
    }
    const char* chat_object = style.streams ? "chat.completion.chunk" : "chat.completion";
    head_ = Dump(JsonObject{{"id", NewId(style.is_chat ? "chatcmpl-" : "cmpl-")},
                            {"object", style.is_chat ? chat_object : "text_completion"},
                            {"created", std::time(nullptr)},
                            {"model", style.model->name}});
  }

  std::string Add(const Delta& delta, const Usage& /*usage*/) override {
    std::string events = Open();
    Choice& choice = choices_[delta.choice];
    const size_t before = choice.held_bytes();
    choice.Add(delta);
    if (!style_.streams) {
      Hold(static_cast<int64_t>(choice.held_bytes() - before));
    } else if (choice.has_news()) {
      events += Chunk(choice);
    }
    return events;
  }

  std::string End(const Usage& usage) override {
    const std::string counts = Dump(JsonObject{
        {"prompt_tokens", usage.prompt_tokens},
        {"completion_tokens", usage.completion_tokens},
        {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
        {"prompt_tokens_details", JsonObject{{"cached_tokens", usage.cached_tokens}}},
        {"completion_tokens_details", JsonObject{{"reasoning_tokens", usage.reasoning_tokens}}}});
    const std::string head = WithMember(head_, "usage", counts);
    if (style_.streams) {
      return (style_.streams_usage ? Event(WithMember(head, "choices", "[]")) : "") +
             Event("[DONE]");
    }
    std::string list;
    for (Choice& choice : choices_) AppendItem(list, choice.Take());
    return WithMember(head, "choices", list.insert(0, "[").append("]"));
  }

  std::string Fail(const std::string& error) override { return Event(error); }

 private:
  // A chat's stream begins with an empty chunk for each choice, in order. The official client's
  // helper relies on that: it would count the log-probabilities in a choice's first chunk twice.
  std::string Open() {
    std::string events;
    if (!style_.streams || !style_.is_chat || std::exchange(is_open_, true)) return events;
    for (Choice& choice : choices_) events += Chunk(choice);
    return events;
  }

  std::string Chunk(Choice& choice) const {
    std::string chunk = WithMember(head_, "choices", "[" + choice.Take() + "]");
    if (style_.streams_usage) chunk = WithMember(std::move(chunk), "usage", "null");
    return Event(chunk);
  }

  void Hold(int64_t bytes) {
    held_bytes_ += bytes;
    if (held_bytes_ > max_bytes_) throw TooLarge("has reached", held_bytes_, max_bytes_);
  }

  const CompletionStyle style_;
  const int64_t max_bytes_;
  int64_t held_bytes_ = 0;
  std::vector<Choice> choices_;
  std::string head_;  // The members that every chunk has.
  bool is_open_ = false;
};

}  // namespace

std::unique_ptr<AnswerWriter> NewCompletionWriter(const CompletionStyle& style,
                                                  const Inquiry& inquiry, int64_t max_bytes) {
  int64_t bytes = 0;
  for (const Request& prompt : inquiry.prompts) {
    bytes += inquiry.choices * ChoiceBytes(style, prompt);
  }
  if (!style.streams && bytes > max_bytes) throw TooLarge("may take", bytes, max_bytes);
  return std::make_unique<CompletionWriter>(style, inquiry, max_bytes);
}

}  // namespace hvm::server
