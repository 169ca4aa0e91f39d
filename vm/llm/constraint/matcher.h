// Follows one answer under its constraint, and works out each mask of allowed tokens on another
// thread, while the device runs the step that will need it.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "vm/llm/constraint/engine.h"
#include "vm/llm/constraint/mask_workers.h"
#include "vm/llm/constraint/utf8_filter.h"

namespace hvm::vm::llm {

// For the generator's thread, once it is made.
class Matcher : public std::enable_shared_from_this<Matcher> {
 public:
  using Clock = std::chrono::steady_clock;

  struct Tokens {
    const Utf8Filter& utf8;
    std::vector<int32_t> ordinary;  // A mask of those that may stand for their text.
    std::vector<int32_t> ends;      // They stand for none, and are allowed where it is complete.
  };

  // A mask is late once `patience` has passed since it was asked for.
  Matcher(std::unique_ptr<GrammarParser> parser, Tokens tokens, MaskWorkers& workers,
          Clock::duration patience);

  // Starts on the next mask. After the first, it takes a token of the mask before.
  void Advance(std::optional<int32_t> token);
  bool is_ready() const { return is_ready_; }
  // Returns whether the mask came in time, or by `at_least` if that is later.
  bool Await(Clock::time_point at_least = {});
  // Whether the latest mask was late. The next is then not worth waiting for.
  bool is_slow() const { return is_slow_; }

  // These need a mask that is ready.
  const absl::Status& status() const { return status_; }
  std::span<const int32_t> mask() const { return mask_; }
  bool must_end() const { return must_end_; }

 private:
  absl::Status FillMask();
  void Work();

  const std::unique_ptr<GrammarParser> parser_;
  const Tokens tokens_;
  MaskWorkers& workers_;
  const Clock::duration patience_;
  std::optional<int32_t> token_;
  Clock::time_point deadline_;

  // A worker's, unless the mask is ready.
  Utf8Filter::Place place_ = Utf8Filter::kBetweenCharacters;
  std::vector<int32_t> mask_;
  bool must_end_ = false;
  absl::Status status_;

  std::mutex mutex_;
  std::condition_variable became_ready_;
  std::atomic<bool> is_ready_ = false;  // A worker sets these two under `mutex_`.
  std::atomic<bool> is_slow_ = false;
};

}  // namespace hvm::vm::llm
