// A decoder whose KV cache holds the tokens themselves. It reads a step's packed inputs as kernels
// would, and only when the step is collected, so whatever the scheduler gets wrong about pages,
// positions or unseen tokens changes the answer.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <new>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "schema/step.h"
#include "vm/llm/constraint/utf8_filter.h"
#include "vm/llm/step/inputs.h"
#include "vm/llm/step/step.h"

namespace hvm::vm::llm {

// The next token, from those that the first pool shows and, under a penalty, the count of all that
// were made.
using Rule = std::function<int32_t(std::span<const int32_t> visible, int32_t generated)>;

class StandIn final : public Runner {
 public:
  StandIn(schema::LanguageModel model, const Limits& limits, bool is_asynchronous, Rule rule)
      : model_(std::move(model)),
        limits_(limits),
        is_asynchronous_(is_asynchronous),
        rule_(std::move(rule)),
        cache_(static_cast<size_t>(limits.pages) * model_.page_size),
        generated_(limits.sequences),
        inputs_(StepInputs::For(Signature(), model_, {}).value()) {}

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
  // This token's state is NaN, and so is that of the tokens that its chunk has before it.
  void Overflow(int32_t token) { overflows_ = token; }
  int steps() const { return steps_; }
  int discards() const { return discards_; }
  size_t most_queued() const { return most_queued_; }
  size_t most_rows() const { return most_rows_; }

  const Limits& limits() const override { return limits_; }
  bool is_asynchronous() const override { return is_asynchronous_; }
  absl::Status CheckCanFollow(const Decoding& decoding) const override {
    return inputs_.CheckCanFollow(decoding);
  }

  absl::Status Submit(const Step& step) override {
    StepShape shape = inputs_.ShapeOf(step, std::ssize(step));
    std::vector<std::pair<int32_t, int32_t>> fills;
    for (const Row& row : step) {
      const Sequence& sequence = *row.sequence;
      if (!row.fills_counts) continue;
      fills.emplace_back(row.count_row, sequence.tokens.size() - sequence.prompt_length);
    }
    EXPECT_LE(shape.logit_rows, limits_.logit_rows > 0 ? limits_.logit_rows : shape.sequences);
    EXPECT_LE(shape.tokens, limits_.step_tokens);
    EXPECT_LE(shape.sequences, limits_.sequences);
    if (shape.tokens > most_tokens_) return absl::ResourceExhaustedError("no working memory");
    // As on a GPU, the error may be seen while the step before is collected.
    for (const Row& row : step) is_poisoned_ |= std::ranges::count(row.tokens, poison_) > 0;
    if (shape.tokens == shape.sequences) shape = inputs_.ShapeOf(step, shape.sequences + 1);

    Queued& queued = queued_.emplace_back(Queued{shape, std::move(fills)});
    queued.block.resize(inputs_.BytesOf(shape));
    std::byte* block = queued.block.data();
    for (const TensorView& view : inputs_.Write(step, shape, block, block)) {
      queued.tensors[view.name] = reinterpret_cast<int32_t*>(view.data);
    }
    ++steps_;
    most_queued_ = std::max(most_queued(), queued_.size());
    most_rows_ = std::max(most_rows(), step.size());
    return absl::OkStatus();
  }

  // Its inputs take the place of the step's own.
  absl::Status Sample(const Step& step) override {
    EXPECT_EQ(queued_.size(), 1);
    StepInputs inputs = StepInputs::For(SamplerSignature(), model_, {}).value();
    const StepShape shape = inputs.ShapeOf(step, std::ssize(step));
    Queued& queued = queued_.back();
    queued.sampler_block.resize(inputs.BytesOf(shape));
    std::byte* block = queued.sampler_block.data();
    for (const TensorView& view : inputs.Write(step, shape, block, block)) {
      queued.tensors[view.name] = reinterpret_cast<int32_t*>(view.data);
    }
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
    for (size_t pool = 0; pool < Tables(); ++pool) Append(step, pool);
    if (SlotPages() > 0) Recur(step);
    previous_.clear();
    std::vector<Token> tokens;
    for (int32_t index = 0; index < std::ssize(rows); ++index) {
      const Row& row = rows[index];
      for (int32_t position = row.length() + 1 - row.logit_rows(); position <= row.length();
           ++position) {
        const Token token = previous_.emplace_back(Next(step, index, std::ssize(previous_)));
        if (row.reports == 0) continue;
        const bool is_known = position < row.length() || !row.samples;
        tokens.push_back(
            {is_known ? row.sequence->tokens[position] : token.id, token.log_probability});
      }
    }
    queued_.pop_front();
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
    std::vector<std::pair<int32_t, int32_t>> fills;
    std::vector<std::byte> block;
    std::vector<std::byte> sampler_block;
    std::map<std::string, const int32_t*> tensors;

    const int32_t* operator()(const schema::decoder::Input& input, size_t pool = 0) const {
      return tensors.at(schema::decoder::NameInPool(input.name, pool));
    }
  };

  struct Cell {
    int32_t token = -1;
    size_t pool = 0;
    bool is_nan = false;
  };

  int32_t SlotPages() const { return model_.pools.back().slot_pages; }
  size_t Tables() const { return model_.pools.size() - (SlotPages() > 0 ? 1 : 0); }

  // The first pool's table is whole, as in a released file, and the others' are trimmed.
  schema::Signature Signature() const {
    using namespace schema::decoder;  // NOLINT(google-build-using-namespace)
    schema::Signature signature;
    const auto declare = [&](const Input& input, size_t pool = 0, int64_t columns = 0) {
      signature.inputs.push_back({NameInPool(input.name, pool), input.dtype, {{}, {columns}}});
    };
    for (const Input& input :
         {kTokens, kPositions, kStarts, kLengths, kLogitRows, kBiasTokens, kBiasValues}) {
      declare(input);
    }
    declare(kSamplingReals, 0, kRealColumns);
    declare(kSamplingIntegers, 0, kIntegerColumns);
    if (SlotPages() > 0) {
      declare(kStatePages);
      declare(kSnapshotTokens);
    }
    for (size_t pool = 0; pool < Tables(); ++pool) {
      declare(kCacheSlots, pool);
      declare(kPageTable, pool);
      if (pool > 0) declare(kCacheLengths, pool);
    }
    return signature;
  }

  static schema::Signature SamplerSignature() {
    using namespace schema::decoder;  // NOLINT(google-build-using-namespace)
    schema::Signature signature;
    for (const Input& input : {kSamplingIntegers, kBiasTokens, kMaskRows, kTokenMasks}) {
      signature.inputs.push_back({input.name, input.dtype, {{}, {kIntegerColumns}}});
    }
    return signature;
  }

  void Append(const Queued& step, size_t pool) {
    namespace decoder = schema::decoder;
    std::set<int32_t> written;
    for (int64_t row = 0; row < step.shape.sequences; ++row) {
      bool is_nan = false;
      for (int32_t i = step(decoder::kStarts)[row + 1]; i-- > step(decoder::kStarts)[row];) {
        const int32_t token = step(decoder::kTokens)[i];
        const int32_t slot = step(decoder::kCacheSlots, pool)[i];
        if (slot < 0) continue;
        EXPECT_TRUE(written.insert(slot).second);
        is_nan = is_nan || token == overflows_;
        cache_.at(slot) = {token < 0 ? previous_.at(-1 - token).id : token, pool, is_nan};
      }
    }
  }

  // Each page of a recurrent state holds all the tokens that it has seen, which must be those that
  // the first pool shows. No page that one row writes may be of use to another.
  void Recur(const Queued& step) {
    namespace decoder = schema::decoder;
    std::map<int32_t, int64_t> writers;
    for (const bool writes : {true, false}) {
      for (int64_t i = 0; i < step.shape.sequences * decoder::kSlots * SlotPages(); ++i) {
        const int32_t page = step(decoder::kStatePages)[i];
        const int64_t slot = i / SlotPages();
        if (page < 0 || writes == (slot % decoder::kSlots == decoder::kOrigin)) continue;
        EXPECT_TRUE(writes ? writers.emplace(page, slot).second
                           : !writers.contains(page) || writers[page] == slot + 1);
      }
    }
    for (int64_t row = 0; row < step.shape.sequences; ++row) {
      const int32_t count = step(decoder::kStarts)[row + 1] - step(decoder::kStarts)[row];
      const auto for_each_page = [&](int slot, int32_t done, const auto& visit) {
        const int32_t* first =
            step(decoder::kStatePages) + (row * decoder::kSlots + slot) * SlotPages();
        EXPECT_EQ(*first >= 0, step(decoder::kLengths)[row] - count + done > 0);
        bool is_nan = false;
        for (const int32_t page : std::span(first, *first < 0 ? 0 : SlotPages())) {
          visit(page, Visible(step, row, count - done, 0, is_nan));
        }
      };
      const auto write = [&](int32_t page, const std::vector<int32_t>& seen) {
        std::fill_n(&cache_.at(page * model_.page_size), model_.page_size, Cell{-1, Tables()});
        states_[page] = seen;
      };
      for_each_page(decoder::kOrigin, 0, [&](int32_t page, const std::vector<int32_t>& seen) {
        EXPECT_EQ(cache_.at(page * model_.page_size).pool, Tables());
        EXPECT_EQ(states_[page], seen);
      });
      for_each_page(decoder::kDestination, count, write);
      for (int i = 0; i < decoder::kMaxSnapshots; ++i) {
        const int32_t done = step(decoder::kSnapshotTokens)[row * decoder::kMaxSnapshots + i];
        if (done > 0) for_each_page(decoder::kFirstSnapshot + i, done, write);
      }
    }
  }

  // What a pool shows to the token that is `back` before the row's last.
  std::vector<int32_t> Visible(const Queued& step, int64_t row, int32_t back, size_t pool,
                               bool& is_nan) const {
    namespace decoder = schema::decoder;
    const int32_t length =
        (pool == 0 ? step(decoder::kLengths) : step(decoder::kCacheLengths, pool))[row] - back;
    const int32_t* pages = step(decoder::kPageTable, pool) + row * step.shape.table_widths[pool];
    const int32_t size = model_.page_size;
    const int32_t window = model_.pools[pool].window;
    std::vector<int32_t> visible;
    for (int p = window == 0 ? 0 : std::max(length - window, 0); p < length; ++p) {
      const Cell& cell = cache_.at(pages[p / size] * size + p % size);
      EXPECT_EQ(cell.pool, pool);
      is_nan = is_nan || cell.is_nan;
      visible.push_back(cell.token);
    }
    return visible;
  }

  // Any bias bans its token, as a mask may, and the next id is taken. The log-probability is minus
  // the rule's id.
  Token Next(const Queued& step, int64_t row, int64_t logit_row) {
    namespace decoder = schema::decoder;
    const int32_t token = step(decoder::kLogitRows)[logit_row];
    const int32_t back = step(decoder::kStarts)[row + 1] - 1 - token;
    EXPECT_EQ(step(decoder::kPositions)[token], step(decoder::kLengths)[row] - 1 - back);
    bool is_nan = false;
    const std::vector<int32_t> visible = Visible(step, row, back, 0, is_nan);
    for (size_t pool = 1; pool < Tables(); ++pool) {
      const int64_t seen = std::min<int64_t>(model_.pools[pool].window, std::ssize(visible));
      EXPECT_EQ(Visible(step, row, back, pool, is_nan),
                std::vector(visible.end() - seen, visible.end()));
    }
    const int32_t* columns =
        step(decoder::kSamplingIntegers) + logit_row * decoder::kIntegerColumns;
    const int32_t count_row = columns[decoder::kCountRow];
    Token next = {rule_(visible, count_row < 0 ? 0 : generated_.at(count_row)++)};
    next.log_probability = is_nan ? NAN : -static_cast<float>(next.id);
    for (int32_t i = columns[decoder::kBiasBegin]; i < columns[decoder::kBiasEnd]; ++i) {
      if (step(decoder::kBiasTokens)[i] == next.id) ++next.id;
    }
    const int32_t mask = step.sampler_block.empty() ? -1 : step(decoder::kMaskRows)[logit_row];
    if (mask < 0) return next;
    const int64_t words = decoder::MaskWords(model_.vocabulary);
    const std::span allowed(step(decoder::kTokenMasks) + mask * words, words);
    while (!HasToken(allowed, next.id)) next.id = (next.id + 1) % model_.vocabulary;
    return next;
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
  int32_t overflows_ = INT32_MAX;
  std::atomic<int> steps_ = 0;
  std::atomic<int> discards_ = 0;
  std::atomic<size_t> most_queued_ = 0;
  std::atomic<size_t> most_rows_ = 0;

  std::deque<Queued> queued_;
  std::vector<Cell> cache_;
  std::map<int32_t, std::vector<int32_t>> states_;  // By page.
  std::vector<int32_t> generated_;                  // By count row.
  std::vector<Token> previous_;
  StepInputs inputs_;
};

}  // namespace hvm::vm::llm
