// One request's answer, on its way from the generator's thread to a reader.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "vm/llm/language.h"
#include "vm/llm/request.h"
#include "vm/llm/sampling/stop_strings.h"
#include "vm/llm/step/step.h"

namespace hvm::vm::llm {

// The numbers are those of hvm_finish.
enum class Finish : uint8_t { kNotYet, kEndToken, kStopString, kLength, kCancelled, kFailed };

class Generation {
 public:
  // The request is complete, and `max_length` is its MaxLength.
  Generation(const Request& request, int32_t max_length, const Language& language);

  // ---- For any thread. hvm.h gives the contracts.

  const std::vector<int32_t>& prompt() const { return prompt_; }
  int32_t cached_tokens() const { return cached_tokens_; }
  absl::StatusOr<std::optional<Token>> Next(bool wait);
  Finish finish() const;
  void Cancel() { Close(Finish::kCancelled); }
  // On return, `notify` is not running and will not run again.
  void Silence();

  // ---- For the generator

  // Whether no more tokens are wanted.
  bool is_closed() const { return finish_ != Finish::kNotYet; }
  // Gives the token at the next position its text, and decides whether it is the last.
  void Append(Token token);
  void set_cached_tokens(int32_t count) { cached_tokens_ = count; }
  // Does nothing if it is closed already.
  void Close(Finish finish, absl::Status error = absl::OkStatus());
  // The caller holds no lock. Once the reader has been told of the end, this does nothing.
  void Notify();

 private:
  std::string EchoedText(int32_t token);
  // Sets the token's text, and may change `finish`.
  Finish Answer(Token& token, Finish finish);

  const std::vector<int32_t> prompt_;
  std::atomic<int32_t> cached_tokens_ = 0;

  // Only Append uses these.
  int32_t length_;  // Of the sequence, up to the last token that was appended.
  int32_t max_length_;
  int32_t min_tokens_;
  std::vector<int32_t> stop_tokens_;
  std::optional<text::StreamDecoder> echo_decoder_;
  std::optional<text::StreamDecoder> decoder_;
  StopStrings stop_strings_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Token> unread_;
  std::atomic<Finish> finish_ = Finish::kNotYet;  // Written under `mutex_`.
  absl::Status error_;

  std::mutex notify_mutex_;
  std::function<void()> notify_;
};

}  // namespace hvm::vm::llm
