#include "tools/server/openai/choice.h"

#include <utility>

namespace hvm::server {
namespace {

Json FinishReason(Finish finish) {
  if (finish == Finish::kNotYet) return nullptr;
  if (finish == Finish::kLength) return "length";
  return finish == Finish::kToolCalls ? "tool_calls" : "stop";
}

}  // namespace

Choice::Choice(const CompletionStyle& style, size_t index, std::string echo)
    : style_(style), index_(index), text_(std::move(echo)), log_probabilities_(style) {}

void Choice::Add(const Delta& delta) {
  if (style_.gives_token_ids && !delta.is_echo)
    AppendItem(token_ids_, std::to_string(delta.token.id));
  // A chat's entries spell its text, of which the end token is no part.
  const bool is_hidden = style_.is_chat && delta.is_end_token;
  if (style_.gives_log_probabilities && !is_hidden) log_probabilities_.Add(delta.token);
  for (const Part& part : delta.parts) {
    if (part.kind == Part::Kind::kCall) {
      if (calls_.empty() || !part.tool.empty()) calls_.push_back({part.kind, "", part.tool});
      calls_.back().text += part.text;
      call_bytes_ += part.text.size();
    } else {
      (part.kind == Part::Kind::kText ? text_ : reasoning_) += part.text;
    }
  }
  finish_ = delta.finish;
}

size_t Choice::held_bytes() const {
  return 2 * reasoning_.size() + text_.size() + call_bytes_ + token_ids_.size() +
         log_probabilities_.held_bytes();
}

std::string Choice::Take() {
  JsonObject head = {{"index", index_}};
  if (style_.is_chat) {
    head[style_.streams ? "delta" : "message"] = TakeMessage();
  } else {
    head["text"] = std::exchange(text_, {});
  }
  head["finish_reason"] = FinishReason(finish_);
  std::string choice = WithMember(Dump(std::move(head)), "logprobs", log_probabilities_.Take());
  if (!style_.gives_token_ids) return choice;
  return WithMember(std::move(choice), "token_ids", "[" + std::exchange(token_ids_, {}) + "]");
}

JsonObject Choice::TakeMessage() {
  JsonObject message;
  if (!std::exchange(has_begun_, true)) {
    message = {{"role", "assistant"},
               {"content", style_.may_call ? Json() : Json("")},
               {"refusal", nullptr}};
  }
  // Only a message that is all calls has null for its content.
  has_text_ |= !text_.empty();
  const bool ends_empty = finish_ != Finish::kNotYet && !has_text_ && calls_taken_ == 0;
  if (!text_.empty() || (ends_empty && calls_.empty())) {
    message["content"] = std::exchange(text_, {});
  }
  if (!reasoning_.empty()) {
    message["reasoning"] = reasoning_;
    message["reasoning_content"] = std::exchange(reasoning_, {});
  }
  JsonArray calls;
  for (const Part& call : std::exchange(calls_, {})) {
    JsonObject entry = {{"function", JsonObject{{"arguments", call.text}}}};
    if (!call.tool.empty()) {
      entry = {{"id", NewId("call_")},
               {"type", "function"},
               {"function", JsonObject{{"name", call.tool}, {"arguments", call.text}}}};
      ++calls_taken_;
    }
    if (style_.streams) entry["index"] = calls_taken_ - 1;
    calls.push_back(std::move(entry));
  }
  call_bytes_ = 0;
  if (!calls.empty()) message["tool_calls"] = std::move(calls);
  return message;
}

}  // namespace hvm::server
