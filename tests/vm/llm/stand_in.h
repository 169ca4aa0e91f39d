// A decoder whose KV cache holds the tokens themselves. It reads a step's packed inputs as kernels
// would, and only when the step is collected, so whatever the scheduler gets wrong about pages,
// positions or unseen tokens changes the answer.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <new>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "vm/llm/step/inputs.h"
#include "vm/llm/step/step.h"

namespace hvm::vm::llm {

// The next token, from those in the window and, under a penalty, the count of all that were made.
using Rule = std::function<int32_t(std::span<const int32_t> visible, int32_t generated)>;

class StandIn final : public Runner {
 public:
  StandIn(schema::LanguageModel model, const Limits& limits, bool is_asynchronous, Rule rule)
      : model_(std::move(model)),
        limits_(limits),
        is_asynchronous_(is_asynchronous),
        rule_(std::move(rule)),
        cache_(static_cast<size_t>(limits.pages) * model_.page_size, -1),
        generated_(limits.sequences) {}

  // No step ends until this is called.
  void Start() { start_.set_value(); }
  // The device is then lost for good.
  void FailAfter(int steps) { steps_left_ = steps; }
  // One step then finds no host memory, and harms nothing.
  void ThrowAfter(int steps) { steps_before_throw_ = steps; }
  // Steps of more tokens find no working memory.
  void LimitTokens(int64_t tokens) { most_tokens_ = tokens; }
  // A kernel reports an error in any step that has this token in a prompt.
  void Poison(int32_t token) { poison_ = token; }
  int discards() const { return discards_; }
  size_t most_queued() const { return most_queued_; }
  size_t most_rows() const { return most_rows_; }

  const Limits& limits() const override { return limits_; }
  bool is_asynchronous() const override { return is_asynchronous_; }

  absl::Status Submit(const Step& step) override {
    StepShape shape = {0, std::ssize(step), 0};
    std::vector<std::pair<int32_t, int32_t>> fills;
    for (const Row& row : step) {
      shape.tokens += std::ssize(row.tokens);
      shape.width = std::max(shape.width, std::ssize(row.pages));
      const Sequence& sequence = *row.sequence;
      if (!row.fills_counts) continue;
      fills.emplace_back(row.count_row, sequence.tokens.size() - sequence.prompt_length);
    }
    EXPECT_LE(shape.tokens, limits_.step_tokens);
    EXPECT_LE(shape.sequences, limits_.sequences);
    if (shape.tokens > most_tokens_) return absl::ResourceExhaustedError("no working memory");
    // As on a GPU, the error may be seen while the step before is collected.
    for (const Row& row : step) is_poisoned_ |= std::ranges::count(row.tokens, poison_) > 0;
    if (shape.tokens == shape.sequences) shape.tokens = ++shape.sequences;

    Queued& queued = queued_.emplace_back(Queued{shape, StepInputs(shape), std::move(fills)});
    queued.block.resize(queued.inputs.bytes());
    queued.inputs.Write(step, model_.page_size, queued.block.data());
    most_queued_ = std::max(most_queued(), queued_.size());
    most_rows_ = std::max(most_rows(), step.size());
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Token>> Collect(const Step& rows) override {
    started_.wait();
    is_lost_ |= steps_left_-- == 0;
    if (is_lost_) return absl::InternalError("the device is lost");
    if (steps_before_throw_-- == 0) throw std::bad_alloc();
    if (is_poisoned_) return absl::InvalidArgumentError("an index is out of range");
    Queued& step = queued_.front();
    for (const auto& [row, count] : step.fills) generated_.at(row) = count;
    Append(step);
    previous_.clear();
    for (int64_t row = 0; row < step.shape.sequences; ++row) previous_.push_back({Next(step, row)});
    queued_.pop_front();
    std::vector<Token> tokens = previous_;
    for (size_t i = 0; i < rows.size(); ++i) tokens[i].id = rows[i].given().value_or(tokens[i].id);
    return tokens;
  }

  absl::Status Discard() override {
    started_.wait();
    if (is_lost_) return absl::InternalError("the device is still lost");
    queued_.clear();
    is_poisoned_ = false;
    ++discards_;
    return absl::OkStatus();
  }

 private:
  struct Queued {
    StepShape shape;
    StepInputs inputs;
    std::vector<std::pair<int32_t, int32_t>> fills;
    std::vector<std::byte> block;

    const int32_t* operator[](const std::string& name) {
      std::vector<TensorView> views;
      inputs.AppendViews(block.data(), views);
      return reinterpret_cast<int32_t*>(std::ranges::find(views, name, &TensorView::name)->data);
    }
  };

  void Append(Queued& step) {
    std::set<int32_t> written;
    for (int64_t i = 0; i < step.shape.tokens; ++i) {
      const int32_t token = step[schema::decoder::kTokens][i];
      const int32_t slot = step[schema::decoder::kCacheSlots][i];
      if (slot < 0) continue;
      EXPECT_TRUE(written.insert(slot).second);
      cache_.at(slot) = token < 0 ? previous_.at(-1 - token).id : token;
    }
  }

  int32_t Next(Queued& step, int64_t row) {
    namespace decoder = schema::decoder;
    const int32_t length = step[decoder::kLengths][row];
    if (length == 0) return 0;
    EXPECT_EQ(step[decoder::kPositions][step[decoder::kStarts][row + 1] - 1], length - 1);
    const int32_t* pages = step[decoder::kPageTable] + row * step.shape.width;
    const int32_t size = model_.page_size;
    std::vector<int32_t> visible;
    for (int p = model_.window == 0 ? 0 : std::max(length - model_.window, 0); p < length; ++p) {
      visible.push_back(cache_.at(pages[p / size] * size + p % size));
    }
    const int32_t count_row =
        step[decoder::kSamplingIntegers][row * decoder::kIntegerColumns + decoder::kCountRow];
    return rule_(visible, count_row < 0 ? 0 : generated_.at(count_row)++);
  }

  const schema::LanguageModel model_;
  const Limits limits_;
  const bool is_asynchronous_;
  const Rule rule_;
  std::promise<void> start_;
  std::future<void> started_ = start_.get_future();
  std::atomic<int> steps_left_ = -1;
  std::atomic<int> steps_before_throw_ = -1;
  bool is_lost_ = false;
  int64_t most_tokens_ = INT64_MAX;
  int32_t poison_ = INT32_MAX;
  bool is_poisoned_ = false;
  std::atomic<int> discards_ = 0;
  std::atomic<size_t> most_queued_ = 0;
  std::atomic<size_t> most_rows_ = 0;

  std::deque<Queued> queued_;
  std::vector<int32_t> cache_;
  std::vector<int32_t> generated_;  // By count row.
  std::vector<Token> previous_;
};

}  // namespace hvm::vm::llm
