// A step advances a batch of sequences: the scheduler plans it, and a runner carries it out.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/language_model.h"
#include "vm/llm/state/page_pool.h"

namespace hvm::vm::llm {

class Generation;

// How to choose a sequence's tokens, and what to report with each.
struct Decoding {
  schema::Sampling sampling;
  uint64_t seed = 0;
  int32_t alternatives = 0;
  bool logits = false;

  bool has_penalties() const {
    return sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 ||
           sampling.frequency_penalty != 0;
  }
};

struct Sequence {
  std::shared_ptr<Generation> generation;
  Decoding decoding;
  std::vector<int32_t> tokens;  // The prompt, then the generated tokens that the host has seen.
  int32_t prompt_length = 0;
  int32_t max_length = 0;
  std::vector<int32_t> answer;  // If it is given, and not to be sampled.

  // The rest is the scheduler's.
  int64_t arrival = 0;
  int32_t unseen = 0;         // Tokens that queued steps will sample.
  int32_t last_row = 0;       // Its row in the latest step that it was in.
  int32_t computed = 0;       // Positions whose keys and values are cached, or queued to be.
  int32_t reused = -1;        // Prompt tokens that it found in the cache. -1 until it first runs.
  std::vector<Page> pages;    // By position.
  int32_t dropped_pages = 0;  // The first pages, released because they left the window.
  int32_t sealed_pages = 0;   // The first pages, which are full and make up `prefix`.
  Prefix prefix = kEmptyPrefix;
  int32_t count_row = -1;
  bool counts_are_filled = false;

  int32_t length() const { return static_cast<int32_t>(tokens.size()) + unseen; }
  // The token that the request gives for this position of its answer, if it gives one.
  std::optional<int32_t> GivenAt(int32_t position) const {
    const auto index = static_cast<size_t>(position - prompt_length);
    return index < answer.size() ? std::optional(answer[index]) : std::nullopt;
  }
};

// A sequence's part in a step.
struct Row {
  std::shared_ptr<Sequence> sequence;
  int32_t position = 0;         // Of the first token.
  std::vector<int32_t> tokens;  // As in schema::decoder::kTokens.
  std::vector<Page> pages;
  bool samples = false;  // False for a chunk that stops short of the prompt's end.
  int32_t count_row = -1;
  bool fills_counts = false;  // Whether the count row must first be made from the sequence.

  int32_t length() const { return position + static_cast<int32_t>(tokens.size()); }
  // The token that stands in for the sampled one. The runner reports it, with its own odds.
  std::optional<int32_t> given() const { return sequence->GivenAt(length()); }
};

using Step = std::vector<Row>;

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
};

class Runner {
 public:
  virtual ~Runner() = default;

  virtual const Limits& limits() const = 0;
  // Whether Submit returns before the step is done, so that queueing another saves time.
  virtual bool is_asynchronous() const = 0;

  // At most two steps are submitted and not yet collected.
  virtual absl::Status Submit(const Step& step) = 0;
  // Waits for `step`, the earliest of those, and gives a token with no text for each row.
  virtual absl::StatusOr<std::vector<Token>> Collect(const Step& step) = 0;
  // After a failure: waits for the submitted steps and forgets them. Fails if the device has.
  virtual absl::Status Discard() = 0;
};

}  // namespace hvm::vm::llm
