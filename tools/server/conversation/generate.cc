#include "tools/server/conversation/generate.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "tools/server/reply/reply_parser.h"

namespace hvm::server {
namespace {

// Tokens may come faster than they can be written, and other connections must have their turn.
constexpr int kTokensInATurn = 8;

Finish FinishOf(hvm_finish finish) {
  if (finish == HVM_FINISH_NOT_YET) return Finish::kNotYet;
  if (finish == HVM_FINISH_FAILED) return Finish::kNotYet;  // The next poll throws its cause.
  if (finish == HVM_FINISH_LENGTH) return Finish::kLength;
  return finish == HVM_FINISH_STOP_STRING ? Finish::kStopString : Finish::kEndToken;
}

// The library's errors quote the field of a schema, but not that of a grammar or of the whole.
Generation SubmitFirst(const Inquiry& inquiry, const Request& prompt) {
  try {
    return inquiry.model->generator->Submit(prompt);
  } catch (const Error& error) {
    const std::vector<std::string>& fields = inquiry.constrained_fields;
    if (fields.empty() || !absl::StartsWith(error.what(), "cannot enforce the constraint")) throw;
    const auto quoted = std::ranges::find_if(fields, [&](const std::string& field) {
      return absl::StrContains(error.what(), "`" + field);
    });
    throw Refusal(Status::kBadRequest, error.what(),
                  quoted == fields.end() ? fields.front() : *quoted);
  }
}

// Destroying it cancels what is unfinished, which is all that a client's leaving takes.
class Answer {
 public:
  Answer(const Call& call, Inquiry inquiry, std::unique_ptr<AnswerWriter> writer)
      : call_(call),
        model_(*inquiry.model),
        streams_(inquiry.streams),
        choices_(inquiry.choices),
        ticket_(model_.admission.Admit(std::ssize(inquiry.prompts) * inquiry.choices)),
        writer_(std::move(writer)) {
    for (Request& prompt : inquiry.prompts) Submit(inquiry, prompt);
    call.exchange->Note("prompt_tokens", std::to_string(usage_.prompt_tokens));
    if (streams_) call.exchange->Stream("", false);
  }

  ~Answer() { call_.exchange->Note("completion_tokens", std::to_string(usage_.completion_tokens)); }

  void Advance() {
    if (is_done_) return;
    std::string events;
    try {
      is_done_ = true;
      for (size_t i = 0; i < replies_.size(); ++i) is_done_ &= Read(i, events);
      if (is_done_) return Conclude(events);
      if (!events.empty()) call_.exchange->Stream(std::move(events), false);
    } catch (const std::exception& error) {
      is_done_ = true;
      HttpResponse response = call_.describe(error);
      if (!streams_) return call_.exchange->Respond(std::move(response));
      call_.exchange->Note("failed", std::to_string(static_cast<int>(response.status)));
      call_.exchange->Stream(events + writer_->Fail(response.body), true);
    }
  }

 private:
  // One choice.
  struct Reply {
    std::optional<Generation> generation;  // Empty if it only copies an echo.
    bool is_prompts_first;
    size_t echoes_left;
    std::optional<ReplyParser> parser;
    std::optional<Clock::time_point> last_token;
    bool is_finished = false;
  };

  // An echo computes the whole prompt, so only the first choice asks for one. The rest copy it.
  void Submit(const Inquiry& inquiry, Request& prompt) {
    const Generator& generator = *model_.generator;
    prompt.notify = [exchange = call_.exchange] { exchange->Wake(); };
    if (inquiry.rules) ConstrainAfterOpenReasoning(generator, *inquiry.rules->reasoning, prompt);
    Generation first = SubmitFirst(inquiry, prompt);
    const size_t length = first.prompt().size();
    std::optional<ReplyParser> parser;
    if (inquiry.rules) {
      parser.emplace(inquiry.rules, inquiry.continues_reasoning ||
                                        OpensReasoning(generator, *inquiry.rules->reasoning, prompt,
                                                       first.prompt()));
    }
    const hvm_echo echo = std::exchange(prompt.echo, HVM_ECHO_NONE);
    const size_t echoes = echo == HVM_ECHO_NONE ? 0 : length;
    replies_.push_back({std::move(first), true, echoes, parser});
    for (int i = 1; i < inquiry.choices; ++i) {
      ++prompt.seed;
      replies_.push_back({std::nullopt, false, echoes, parser});
      if (echo != HVM_ECHO_PROMPT_ONLY) replies_.back().generation = generator.Submit(prompt);
    }
    usage_.prompt_tokens += length;
  }

  // Takes the tokens that are ready, and returns whether the choice is whole.
  bool Read(size_t index, std::string& events) {
    Reply& reply = replies_[index];
    if (!reply.is_prompts_first && reply.echoes_left > 0) return false;
    for (int count = 0; !reply.is_finished; ++count) {
      if (count == kTokensInATurn) {
        call_.exchange->Wake();
        return false;
      }
      const std::optional<Token> token = reply.generation.value().Poll();
      if (!token) return false;
      const Finish finish = FinishOf(reply.generation.value().finish());
      const size_t takers = reply.echoes_left > 0 ? choices_ : 1;
      for (size_t i = 0; i < takers; ++i) events += Deliver(index + i, *token, finish);
    }
    return true;
  }

  std::string Deliver(size_t index, const Token& token, Finish finish) {
    Reply& reply = replies_[index];
    const bool is_echo = reply.echoes_left > 0;
    if (is_echo) {
      --reply.echoes_left;
    } else {
      Count(reply);
    }
    Delta delta = {index, token, is_echo, finish == Finish::kEndToken, {}, finish};
    Split(reply, delta);
    reply.is_finished = delta.finish != Finish::kNotYet;
    // A choice may end before its generation does, at its first tool call.
    if (reply.is_finished && reply.generation) reply.generation->Cancel();
    return writer_->Add(delta, usage_);
  }

  void Split(Reply& reply, Delta& delta) {
    if (!reply.parser) {
      if (!delta.token.text.empty()) delta.parts = {{Part::Kind::kText, delta.token.text}};
      return;
    }
    const bool was_reasoning = reply.parser->is_reasoning();
    delta.parts = reply.parser->Push(delta.token.text, delta.finish != Finish::kNotYet);
    usage_.reasoning_tokens += was_reasoning || reply.parser->is_reasoning() ? 1 : 0;
    const bool has_ended = delta.finish != Finish::kNotYet && delta.finish != Finish::kLength;
    if (reply.parser->has_stopped() || has_ended) {
      if (reply.parser->has_whole_calls()) delta.finish = Finish::kToolCalls;
      if (delta.finish == Finish::kNotYet) delta.finish = Finish::kEndToken;
    }
  }

  void Count(Reply& reply) {
    const Clock::time_point now = Clock::now();
    const double wait =
        Seconds(now - reply.last_token.value_or(call_.exchange->request().arrival)).count();
    (reply.last_token ? model_.time_between_tokens : model_.time_to_first_token).Observe(wait);
    if (!reply.last_token && reply.is_prompts_first) {
      usage_.cached_tokens += reply.generation.value().cached_tokens();
    }
    reply.last_token = now;
    if (usage_.completion_tokens++ > 0) return;
    call_.exchange->Note("first_token", absl::StrFormat("%.1fms", 1000 * wait));
  }

  void Conclude(const std::string& events) {
    call_.exchange->Note("cached_tokens", std::to_string(usage_.cached_tokens));
    if (streams_) return call_.exchange->Stream(events + writer_->End(usage_), true);
    call_.exchange->Respond({writer_->End(usage_)});
  }

  const Call call_;
  ServedModel& model_;
  const bool streams_;
  const size_t choices_;  // Of each prompt.
  const Ticket ticket_;
  const std::unique_ptr<AnswerWriter> writer_;
  std::vector<Reply> replies_;
  Usage usage_;
  bool is_done_ = false;
};

}  // namespace

ParsedRequest ReadRequest(const Call& call, Protocol protocol) {
  const std::string& text = call.exchange->request().body;
  const Json body = ParseJson(text);
  Fields fields(body, text);
  Inquiry inquiry = ReadInquiry(call, fields);
  std::unique_ptr<AnswerWriter> writer = protocol(call, fields, inquiry);
  fields.RefuseTheRest();
  return {std::move(inquiry), std::move(writer)};
}

std::string Event(const std::string& data, const std::string& name) {
  return absl::StrCat(name.empty() ? "" : "event: " + name + "\n", "data: ", data, "\n\n");
}

void Generate(const Call& call, Protocol protocol) {
  auto [inquiry, writer] = ReadRequest(call, protocol);
  auto answer = std::make_shared<Answer>(call, std::move(inquiry), std::move(writer));
  call.exchange->Follow([answer = std::move(answer)] { answer->Advance(); });
}

}  // namespace hvm::server
