#include "tools/server/openai/choice.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"

namespace hvm::server {
namespace {

// JSON has no infinity, and this is what OpenAI gives in its place.
float Finite(float log_probability) { return std::max(log_probability, -9999.0F); }

struct Spelling {
  std::string text;
  std::string bytes;
};

// A token that is only part of a character is written as OpenAI does, as in `bytes:\xe2\x82`. One
// that has no bytes, as when the vocabulary is padded, must still differ from the others.
Spelling Spell(const ServedModel& model, int32_t token) {
  const std::string bytes = model.has_tokenizer ? model.generator->TokenBytes(token) : "";
  if (bytes.empty()) return {absl::StrCat("token_id:", token), ""};
  const Json value = bytes;
  if (Dump(value) == value.dump(-1, ' ', false, Json::error_handler_t::ignore)) {
    return {bytes, bytes};
  }
  std::string text = "bytes:";
  for (const uint8_t byte : bytes) absl::StrAppendFormat(&text, "\\x%02x", byte);
  return {text, bytes};
}

Json ChatEntry(const Spelling& spelling, float log_probability) {
  return {{"token", spelling.text},
          {"logprob", Finite(log_probability)},
          {"bytes", std::vector<uint8_t>(spelling.bytes.begin(), spelling.bytes.end())}};
}

}  // namespace

Choice::Choice(const CompletionRequest& request, int index, const Request& prompt)
    : request_(request), index_(index), parser_(request.tool_calls) {
  if (!request.echoes) return;
  text_ = prompt.text ? *prompt.text : request.model->generator->Decode(prompt.tokens);
}

void Choice::Add(const Token& token, hvm_finish finish) {
  if (request_.gives_token_ids) token_ids_.push_back(token.id);
  // A chat's entries spell its content, of which the end token is no part.
  const bool is_hidden = request_.is_chat && finish == HVM_FINISH_END_TOKEN;
  if (request_.gives_log_probabilities && !is_hidden) AddLogProbabilities(token);

  const bool is_last = finish != HVM_FINISH_NOT_YET;
  if (parser_) {
    const ToolCallParser::Parts parts = parser_->Push(token.text, is_last);
    text_ += parts.content;
    calls_.insert(calls_.end(), parts.calls.begin(), parts.calls.end());
  } else {
    text_ += token.text;
  }

  if (is_last) finish_reason_ = calls_taken_ + calls_.size() > 0 ? "tool_calls" : "stop";
  if (finish == HVM_FINISH_LENGTH) finish_reason_ = "length";
  if (parser_ && parser_->has_stopped()) finish_reason_ = "tool_calls";
}

bool Choice::has_news() const {
  return !has_begun_ || is_finished() || !text_.empty() || !calls_.empty() || !token_ids_.empty() ||
         !log_probabilities_.is_null();
}

Json Choice::Take() {
  Json choice = Json::object();
  choice["index"] = index_;
  if (request_.is_chat) {
    choice[request_.streams ? "delta" : "message"] = TakeMessage();
  } else {
    choice["text"] = std::exchange(text_, {});
  }
  if (request_.gives_log_probabilities && log_probabilities_.is_null() && !request_.streams) {
    log_probabilities_["content"] = Json::array();
  }
  if (request_.is_chat && !log_probabilities_.is_null()) log_probabilities_["refusal"] = nullptr;
  choice["logprobs"] = std::exchange(log_probabilities_, nullptr);
  if (request_.gives_token_ids) choice["token_ids"] = std::exchange(token_ids_, {});
  choice["finish_reason"] = is_finished() ? Json(finish_reason_) : Json();
  has_begun_ = true;
  return choice;
}

void Choice::AddLogProbabilities(const Token& token) {
  const Spelling own = Spell(*request_.model, token.id);
  Json alternatives = request_.is_chat ? Json::array() : Json::object();
  for (size_t i = 0; i < token.alternatives.size(); ++i) {
    const Spelling other = Spell(*request_.model, token.alternatives[i]);
    const float odds = token.alternative_log_probabilities[i];
    if (request_.is_chat) {
      alternatives.push_back(ChatEntry(other, odds));
    } else {
      alternatives.emplace(other.text, Finite(odds));
    }
  }
  if (request_.is_chat) {
    Json entry = ChatEntry(own, token.log_probability);
    entry["top_logprobs"] = std::move(alternatives);
    log_probabilities_["content"].push_back(std::move(entry));
    return;
  }
  alternatives.emplace(own.text, Finite(token.log_probability));
  log_probabilities_["tokens"].push_back(own.text);
  log_probabilities_["token_logprobs"].push_back(Finite(token.log_probability));
  log_probabilities_["top_logprobs"].push_back(std::move(alternatives));
  log_probabilities_["text_offset"].push_back(characters_);
  characters_ += std::ranges::count_if(token.text, [](char c) { return (c & 0xC0) != 0x80; });
}

Json Choice::TakeMessage() {
  Json message = Json::object();
  if (!has_begun_) {
    const bool may_call = !calls_.empty() || (parser_ && !is_finished());
    message = {
        {"role", "assistant"}, {"content", may_call ? Json() : Json("")}, {"refusal", nullptr}};
  }
  if (!text_.empty()) message["content"] = std::exchange(text_, {});
  for (const ToolCall& call : std::exchange(calls_, {})) {
    Json entry = {{"id", NewId("call_")},
                  {"type", "function"},
                  {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
    if (request_.streams) entry["index"] = calls_taken_;
    message["tool_calls"].push_back(std::move(entry));
    ++calls_taken_;
  }
  return message;
}

}  // namespace hvm::server
