// /v1/chat/completions and /v1/completions: submits a request's generations, and follows them on
// the server's thread.
#include <ctime>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "tools/server/endpoints.h"
#include "tools/server/openai/choice.h"
#include "tools/server/openai/completion_request.h"
#include "tools/server/openai/model_field.h"

namespace hvm::server {
namespace {

// Tokens may come faster than they can be written, and other connections must have their turn.
constexpr int kTokensInATurn = 8;

// Destroying it cancels what is unfinished, which is all that a client's leaving takes.
class Completion {
 public:
  Completion(const Call& call, CompletionRequest request)
      : call_(call),
        request_(std::move(request)),
        model_(*request_.model),
        ticket_(model_.Admit(static_cast<int>(request_.prompts.size()) * request_.choices)) {
    for (Request& prompt : request_.prompts) {
      prompt.notify = [exchange = call.exchange] { exchange->Wake(); };
      for (int i = 0; i < request_.choices; ++i, ++prompt.seed) {
        const int index = static_cast<int>(answers_.size());
        answers_.push_back({model_.generator->Submit(prompt), {request_, index, prompt}});
      }
      prompt_tokens_ += answers_.back().generation.prompt().size();
    }
    const bool is_chat = request_.is_chat;
    const char* chat_object = request_.streams ? "chat.completion.chunk" : "chat.completion";
    head_ = Dump({{"id", NewId(is_chat ? "chatcmpl-" : "cmpl-")},
                  {"object", is_chat ? chat_object : "text_completion"},
                  {"created", std::time(nullptr)},
                  {"model", model_.name}});
    head_.pop_back();
    call.exchange->Note("prompt_tokens", std::to_string(prompt_tokens_));
    if (request_.streams) call.exchange->Stream("", false);
  }

  ~Completion() { call_.exchange->Note("completion_tokens", std::to_string(completion_tokens_)); }

  void Advance() {
    if (is_done_) return;
    std::string events;
    try {
      is_done_ = true;
      for (Answer& answer : answers_) is_done_ &= Read(answer, events);
      if (is_done_) return Conclude(std::move(events));
      if (!events.empty()) call_.exchange->Stream(std::move(events), false);
    } catch (const std::exception& error) {
      is_done_ = true;
      HttpResponse response = call_.describe(error);
      if (!request_.streams) return call_.exchange->Respond(std::move(response));
      call_.exchange->Note("failed", std::to_string(static_cast<int>(response.status)));
      call_.exchange->Stream(events + Event(response.body), true);
    }
  }

 private:
  struct Answer {
    Generation generation;
    Choice choice;
    std::optional<Clock::time_point> last_token;
  };

  static std::string Event(const std::string& data) { return absl::StrCat("data: ", data, "\n\n"); }

  // The head is the same in every chunk, and is written only once.
  std::string Envelope(const std::string& choices, const std::string& usage) const {
    return absl::StrCat(head_, R"(,"choices":[)", choices, usage.empty() ? "]" : R"(],"usage":)",
                        usage, "}");
  }

  // Takes the tokens that are ready, and returns whether the answer is whole.
  bool Read(Answer& answer, std::string& events) {
    for (int count = 0; !answer.choice.is_finished(); ++count) {
      if (count == kTokensInATurn) {
        call_.exchange->Wake();
        return false;
      }
      const std::optional<Token> token = answer.generation.Poll();
      if (!token) return false;
      Count(answer);
      // The next poll throws the cause of a failure.
      const hvm_finish finish = answer.generation.finish();
      answer.choice.Add(*token, finish == HVM_FINISH_FAILED ? HVM_FINISH_NOT_YET : finish);
      if (request_.streams && answer.choice.has_news()) {
        events += Event(Envelope(Dump(answer.choice.Take()), request_.streams_usage ? "null" : ""));
      }
    }
    // A choice may end before its generation does, at its first tool call.
    answer.generation.Cancel();
    return true;
  }

  void Count(Answer& answer) {
    const Clock::time_point now = Clock::now();
    const double wait =
        Seconds(now - answer.last_token.value_or(call_.exchange->request().arrival)).count();
    (answer.last_token ? model_.time_between_tokens : model_.time_to_first_token).Observe(wait);
    answer.last_token = now;
    if (completion_tokens_++ > 0) return;
    call_.exchange->Note("first_token", absl::StrFormat("%.1fms", 1000 * wait));
  }

  void Conclude(std::string events) {
    size_t cached_tokens = 0;
    for (size_t i = 0; i < answers_.size(); i += request_.choices) {
      cached_tokens += answers_[i].generation.cached_tokens();
    }
    call_.exchange->Note("cached_tokens", std::to_string(cached_tokens));
    const std::string usage = Dump({{"prompt_tokens", prompt_tokens_},
                                    {"completion_tokens", completion_tokens_},
                                    {"total_tokens", prompt_tokens_ + completion_tokens_},
                                    {"prompt_tokens_details", {{"cached_tokens", cached_tokens}}}});
    if (request_.streams) {
      if (request_.streams_usage) events += Event(Envelope("", usage));
      return call_.exchange->Stream(events + Event("[DONE]"), true);
    }
    std::string choices;
    for (Answer& answer : answers_) {
      absl::StrAppend(&choices, choices.empty() ? "" : ",", Dump(answer.choice.Take()));
    }
    call_.exchange->Respond({Envelope(choices, usage)});
  }

  const Call call_;
  CompletionRequest request_;
  ServedModel& model_;
  const Ticket ticket_;
  std::vector<Answer> answers_;
  std::string head_;  // A JSON object that is not yet closed.
  size_t prompt_tokens_ = 0;
  size_t completion_tokens_ = 0;
  bool is_done_ = false;
};

using Reader = CompletionRequest (*)(Fields&, ServedModel&);

// The body's tree is gone before the library makes its own of the messages.
CompletionRequest ReadBody(const Call& call, Reader read) {
  const Json body = ParseJson(call.exchange->request().body);
  Fields fields(body);
  return read(fields, ReadModel(call, fields, Task::kGenerate));
}

void Complete(const Call& call, Reader read) {
  auto completion = std::make_shared<Completion>(call, ReadBody(call, read));
  call.exchange->Follow([completion = std::move(completion)] { completion->Advance(); });
}

}  // namespace

void CompleteChat(const Call& call) { Complete(call, ReadChatRequest); }

void CompleteText(const Call& call) { Complete(call, ReadTextRequest); }

}  // namespace hvm::server
