// A step advances a batch of sequences: the scheduler plans it, and a runner carries it out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "vm/llm/sampling/decoding.h"
#include "vm/llm/state/state_cache.h"

namespace hvm::vm::llm {

class Generation;
class Matcher;
struct Group;

// Its reader gets the tokens from position `delivered` to before `max_length`. Those that are known
// from the start, as an echoed prompt's or a given answer's are, are scored. The rest are sampled.
struct Sequence {
  std::shared_ptr<Generation> generation;
  Decoding decoding;
  std::vector<int32_t> tokens;  // All that the host knows so far.
  int32_t prompt_length = 0;
  int32_t max_length = 0;
  int32_t delivered = prompt_length;  // At least 1.
  std::string scope;                  // These two are as in hvm_request.
  uint64_t group_number = 0;
  std::shared_ptr<Matcher> matcher;  // If it has a constraint. It has seen the delivered tokens.

  // The rest is the scheduler's.
  int64_t arrival = 0;
  Group* group = nullptr;                  // Null unless it waits or runs.
  std::optional<std::string> cache_scope;  // Without one, its state is private.
  State state;
  bool is_running = false;
  bool has_shared = false;  // Whether it has taken any state from the cache.
  int32_t attempt = 0;      // The rows of earlier attempts are void.
  int32_t promised = 0;     // What `delivered` will be after the queued steps.
  int32_t allotted = 0;     // Its tokens in the step that is being planned.
  int32_t last_row = 0;     // Its last row of logits in the latest step that it was in.
  int32_t reused = -1;      // Prompt tokens that it found in the cache. -1 until it first runs.
  int32_t count_row = -1;
  bool counts_are_filled = false;

  // With the tokens that queued steps will sample.
  int32_t length() const { return std::max(static_cast<int32_t>(tokens.size()), promised); }
  // The tokens that are ready to be computed. The last that it will ever have never is.
  int32_t backlog() const { return std::min(length(), max_length - 1) - state.length; }
};

// A sequence's part in a step.
struct Row {
  std::shared_ptr<Sequence> sequence;
  int32_t attempt = 0;
  int32_t position = 0;         // Of the first token.
  std::vector<int32_t> tokens;  // As in schema::decoder::kTokens.
  std::vector<PageTable> tables;
  Slots slots;
  // How many of its last tokens have their successors reported. 0 for a chunk that stops short.
  int32_t reports = 0;
  bool samples = false;  // Whether the last of those is sampled. The others are known.
  std::vector<Bias> biases;
  std::span<const int32_t> mask;  // Of the allowed tokens, or empty. Valid until it is delivered.
  int32_t count_row = -1;
  bool fills_counts = false;  // Whether the count row must first be made from the sequence.

  int32_t length() const { return position + static_cast<int32_t>(tokens.size()); }
  int32_t logit_rows() const { return std::max(reports, 1); }
};

using Step = std::vector<Row>;

// Whether any of its tokens is sampled under a constraint.
inline bool IsMasked(const Step& step) {
  return std::ranges::any_of(step,
                             [](const Row& row) { return row.samples && row.sequence->matcher; });
}

struct Token {
  int32_t id = 0;
  float log_probability = 0;
  std::vector<int32_t> alternatives;  // The most likely first.
  std::vector<float> alternative_log_probabilities;
  std::vector<float> logits;
  std::string text;
};

struct Limits {
  int32_t pages = 0;
  int32_t sequences = 0;    // In a step.
  int32_t step_tokens = 0;  // At least `sequences`.
  // In a step, and at least `sequences`. 0 if a step gives only each sequence's last logits.
  int32_t logit_rows = 0;
  bool takes_masks = false;
};

class Runner {
 public:
  virtual ~Runner() = default;

  virtual const Limits& limits() const = 0;
  // Whether Submit returns before the step is done, so that queueing another saves time.
  virtual bool is_asynchronous() const = 0;
  // Fails if the decoder has no input for something that is asked of it. Any thread may call it.
  virtual absl::Status CheckCanFollow(const Decoding& decoding) const = 0;

  // At most two steps are submitted and not yet collected.
  virtual absl::Status Submit(const Step& step) = 0;
  // A step that IsMasked is submitted only as far as its logits, and has its rows' biases and masks
  // only here. This comes once the step before has been collected, and before any other call.
  virtual absl::Status Sample(const Step& step) = 0;
  // Waits for `step`, the earliest of those, and gives its rows' reported tokens in turn, with no
  // text. A token whose logits are not finite has a log-probability of NaN.
  virtual absl::StatusOr<std::vector<Token>> Collect(const Step& step) = 0;
  // After a failure: waits for the submitted steps and forgets them. Fails if the device has.
  virtual absl::Status Discard() = 0;
};

}  // namespace hvm::vm::llm
