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
#include "vm/llm/sampling/stop_strings.h"
#include "vm/llm/step/step.h"

namespace hvm::vm::llm {

// As in hvm_request.
struct Request {
  std::vector<int32_t> prompt;
  bool is_chat = false;  // If so, the answer begins a text. Otherwise it continues one.
  int32_t max_tokens = 0;
  Decoding decoding;
  std::vector<std::string> stop_strings;
  bool ignores_end = false;
  bool keeps_special_tokens = false;
  std::function<void()> notify;
  std::vector<int32_t> answer;
};

// The numbers are those of hvm_finish.
enum class Finish : uint8_t { kNotYet, kEndToken, kStopString, kLength, kCancelled, kFailed };

class Generation {
 public:
  Generation(const Request& request, const Language& language);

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
  // Gives the token its text, and decides whether it is the last. `sequence` ends with it.
  void Append(Token token, const Sequence& sequence);
  // Does nothing if it is closed already.
  void Close(Finish finish, absl::Status error = absl::OkStatus());
  // The caller holds no lock. Once the reader has been told of the end, this does nothing.
  void Notify();

 private:
  const std::vector<int32_t> prompt_;
  std::atomic<int32_t> cached_tokens_ = 0;

  // Only Append uses these.
  std::vector<int32_t> end_tokens_;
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
