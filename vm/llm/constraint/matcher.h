// Follows one answer under its constraint, and works out each mask of allowed tokens on another
// thread, while the device runs the step that will need it.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "vm/llm/constraint/engine.h"
#include "vm/llm/constraint/utf8_filter.h"

namespace hvm::vm::llm {

class Matcher;

// The threads that all of a generator's matchers share.
class MaskWorkers {
 public:
  explicit MaskWorkers(int threads);
  // Drops the masks that have not been started.
  ~MaskWorkers() { Stop(); }

  void Post(std::weak_ptr<Matcher> matcher);

 private:
  void Serve();
  void Stop();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::weak_ptr<Matcher>> waiting_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

// For the generator's thread, once it is made.
class Matcher : public std::enable_shared_from_this<Matcher> {
 public:
  // A step waits this long for a mask, from when it was asked for, and then goes on without its
  // row.
  static constexpr std::chrono::milliseconds kPatience{10};

  struct Tokens {
    const Utf8Filter& utf8;
    std::vector<int32_t> ordinary;  // A mask of those that may stand for their text.
    std::vector<int32_t> ends;      // They stand for none, and are allowed where it is complete.
  };

  // Works out the first mask on the calling thread.
  Matcher(std::unique_ptr<GrammarParser> parser, Tokens tokens, MaskWorkers& workers);

  // Takes a token of the current mask, and starts on the next.
  void Advance(int32_t token);
  bool is_ready() const { return is_ready_; }
  // Returns whether the mask came in time.
  bool Await();
  // Whether the latest mask was late. The next is then not worth waiting for.
  bool is_slow() const { return is_slow_; }

  // These need a mask that is ready.
  const absl::Status& status() const { return status_; }
  std::span<const int32_t> mask() const { return mask_; }
  bool must_end() const { return must_end_; }

 private:
  friend class MaskWorkers;
  using Clock = std::chrono::steady_clock;

  absl::Status FillMask();
  void Work();

  const std::unique_ptr<GrammarParser> parser_;
  const Tokens tokens_;
  MaskWorkers& workers_;
  int32_t token_ = 0;
  Clock::time_point deadline_;

  // A worker's, unless the mask is ready.
  Utf8Filter::Place place_ = Utf8Filter::kBetweenCharacters;
  std::vector<int32_t> mask_;
  bool must_end_ = false;
  absl::Status status_;

  std::mutex mutex_;
  std::condition_variable became_ready_;
  std::atomic<bool> is_ready_ = true;  // A worker sets these two under `mutex_`.
  std::atomic<bool> is_slow_ = false;
};

}  // namespace hvm::vm::llm
