#include "vm/llm/generation.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hvm::vm::llm {
namespace {

// Some tokenizers strip the space that begins a text. A continuation must keep it, so its decoder
// is first given a letter.
text::StreamDecoder NewDecoder(const text::Tokenizer& tokenizer, const text::DecodeOptions& options,
                               bool continues) {
  if (const std::optional<int32_t> letter = tokenizer.FindToken("a"); letter && continues) {
    text::StreamDecoder decoder(tokenizer, options);
    if (decoder.Push(*letter) == "a") return decoder;
  }
  return text::StreamDecoder(tokenizer, options);
}

}  // namespace

Generation::Generation(const Request& request, int32_t max_length, const Language& language)
    : prompt_(request.prompt),
      length_(request.echo == Echo::kNone ? static_cast<int32_t>(prompt_.size()) : 0),
      max_length_(max_length),
      min_tokens_(request.decoding.sampling.min_tokens),
      stop_tokens_(request.stop_tokens),
      stop_strings_(request.stop_strings),
      notify_(request.notify) {
  if (language.tokenizer.ok()) {
    const text::DecodeOptions options = {!request.keeps_special_tokens, request.kept_tokens};
    // The text must be what a constraint matched, its first space included.
    const bool continues = !request.is_chat || request.constraint.has_value();
    decoder_ = NewDecoder(*language.tokenizer, options, continues);
    if (length_ == 0) echo_decoder_ = NewDecoder(*language.tokenizer, options, /*continues=*/false);
  }
  // No logits come before the first token.
  if (length_ == 0) Append({prompt_.front(), NAN});
}

absl::StatusOr<std::optional<Token>> Generation::Next(bool wait) {
  std::unique_lock lock(mutex_);
  if (wait) changed_.wait(lock, [&] { return !unread_.empty() || is_closed(); });
  if (unread_.empty()) {
    if (!error_.ok()) return error_;
    return std::nullopt;
  }
  Token token = std::move(unread_.front());
  unread_.pop_front();
  return token;
}

Finish Generation::finish() const {
  const std::scoped_lock lock(mutex_);
  return unread_.empty() ? finish_.load() : Finish::kNotYet;
}

void Generation::Silence() {
  const std::scoped_lock lock(notify_mutex_);
  notify_ = nullptr;
}

std::string Generation::EchoedText(int32_t token) {
  if (!echo_decoder_) return "";
  const std::string text = echo_decoder_->Push(token);
  return length_ == std::ssize(prompt_) ? text + echo_decoder_->Finish() : text;
}

Finish Generation::Answer(Token& token, Finish finish) {
  if (std::ranges::count(stop_tokens_, token.id) > 0) finish = Finish::kEndToken;
  if (!decoder_) return finish;
  token.text = finish == Finish::kEndToken ? "" : decoder_->Push(token.id);
  if (finish != Finish::kNotYet) token.text += decoder_->Finish();
  if (length_ - std::ssize(prompt_) <= min_tokens_) return finish;
  token.text = stop_strings_.Push(token.text);
  if (stop_strings_.found()) finish = Finish::kStopString;
  if (finish != Finish::kNotYet) token.text += stop_strings_.Finish();
  return finish;
}

void Generation::Append(Token token) {
  Finish finish = ++length_ == max_length_ ? Finish::kLength : Finish::kNotYet;
  if (length_ <= std::ssize(prompt_)) {
    token.text = EchoedText(token.id);
  } else {
    finish = Answer(token, finish);
  }

  const std::scoped_lock lock(mutex_);
  if (is_closed()) return;
  unread_.push_back(std::move(token));
  finish_ = finish;
  changed_.notify_all();
}

void Generation::Close(Finish finish, absl::Status error) {
  const std::scoped_lock lock(mutex_);
  if (is_closed()) return;
  finish_ = finish;
  error_ = std::move(error);
  changed_.notify_all();
}

void Generation::Notify() {
  const std::scoped_lock lock(notify_mutex_);
  const bool is_last = is_closed();
  if (notify_) notify_();
  if (is_last) notify_ = nullptr;
}

}  // namespace hvm::vm::llm
