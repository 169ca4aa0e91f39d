// Who gets what of each step, and which state stays in the cache.
#include "vm/llm/scheduler/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <memory>
#include <random>
#include <set>
#include <vector>

namespace hvm::vm::llm {
namespace {

class SchedulerTest : public testing::Test {
 protected:
  void Open(const Limits& limits) {
    const schema::LanguageModel model = {.context_length = 20000, .page_size = 16};
    scheduler_ = std::make_unique<Scheduler>(model, limits, true);
  }

  // No two prompts are alike.
  std::shared_ptr<Sequence> Add(int32_t prompt, int32_t answer, uint64_t group = 0) {
    auto sequence = std::make_shared<Sequence>(Sequence{.tokens = std::vector(prompt, ++added_),
                                                        .prompt_length = prompt,
                                                        .max_length = prompt + answer,
                                                        .group_number = group});
    scheduler_->Add(sequence);
    return sequence;
  }

  Step RunStep() {
    Step step = scheduler_->Plan();
    for (const Row& row : step) {
      if (row.samples) scheduler_->Commit(*row.sequence, 0);
    }
    return step;
  }

  int StepsToFirstToken(const Sequence& sequence) {
    int steps = 0;
    for (; sequence.delivered == sequence.prompt_length && steps < 1000; ++steps) RunStep();
    return steps;
  }

  std::unique_ptr<Scheduler> scheduler_;
  int32_t added_ = 0;
};

TEST_F(SchedulerTest, ReadsALongPromptInSmallerChunksOnlyWhileOthersWait) {
  const auto chunks = [&](bool has_company) {
    Open({.pages = 2000, .sequences = 2, .step_tokens = 2048});
    if (has_company) Add(1, 99);
    Add(18000, 1);
    std::set<size_t> sizes;
    for (Step step = RunStep(); !step.back().samples; step = RunStep()) {
      sizes.insert(step.back().tokens.size());
    }
    return sizes;
  };
  EXPECT_EQ(chunks(false), (std::set<size_t>{2048}));
  EXPECT_EQ(chunks(true), (std::set<size_t>{2047, 1024, 682}));
}

TEST_F(SchedulerTest, TakesASlotOrPagesForANewcomerFromAGroupThatHasThemAll) {
  for (const Limits limits : {Limits{2000, 8, 64}, Limits{20, 64, 64}}) {
    Open(limits);
    for (int i = 0; i < 128; ++i) Add(20, 200, 1);
    for (int i = 0; i < 20; ++i) RunStep();
    EXPECT_LE(StepsToFirstToken(*Add(20, 5)), 4);
  }
}

TEST_F(SchedulerTest, SharesSlotsEquallyAmongGroups) {
  Open({.pages = 2000, .sequences = 8, .step_tokens = 8});
  for (const uint64_t group : {1, 2}) {
    for (int i = 0; i < 20; ++i) Add(1, 1000, group);
    for (int i = 0; i < 10; ++i) RunStep();
  }
  const auto group_of = [](const Row& row) { return row.sequence->group_number; };
  EXPECT_EQ(std::ranges::count(RunStep(), 1, group_of), 4);
  EXPECT_EQ(scheduler_->stats().preemptions, 4);
}

TEST_F(SchedulerTest, LetsAShortPromptPassLongOnes) {
  Open({.pages = 4000, .sequences = 8, .step_tokens = 256});
  Add(10000, 1);
  for (int i = 0; i < 100; ++i) Add(500, 1, 1);
  RunStep();
  EXPECT_LE(StepsToFirstToken(*Add(20, 5)), 3);
}

TEST_F(SchedulerTest, ReadsShortPromptsInTheOrderOfTheirArrival) {
  Open({.pages = 2000, .sequences = 8, .step_tokens = 256});
  const std::vector sequences = {Add(200, 9), Add(200, 9), Add(200, 9), Add(200, 9)};
  for (const auto& sequence : sequences) EXPECT_EQ(StepsToFirstToken(*sequence), 1);
}

// The pools are Gemma-3-1B's: its 26 layers, of which 22 slide, lie 4 to a page.
TEST_F(SchedulerTest, HoldsAndReusesALongPromptInAQuarterOfTheUnwindowedCache) {
  schema::LanguageModel model = {.context_length = 32768, .page_size = 16};
  model.pools.resize(7, {schema::StatePool::Kind::kWindowed, 512});
  constexpr int32_t kQuarter = 32000 / 16 * 26 / 4 / 4;
  scheduler_ = std::make_unique<Scheduler>(model, Limits{kQuarter, 2, 2048}, true);
  EXPECT_EQ(scheduler_->capacity(), model.context_length);
  EXPECT_EQ(StepsToFirstToken(*Add(32000, 1)), 16);
  --added_;
  const std::shared_ptr<Sequence> longer = Add(32100, 1);
  EXPECT_EQ(StepsToFirstToken(*longer), 1);
  EXPECT_EQ(longer->reused, 32000);
}

// A slot is 20 pages, or 320 tokens.
class HybridSchedulerTest : public SchedulerTest {
 protected:
  void OpenHybrid(int32_t pages) {
    schema::LanguageModel model = {.context_length = 20000, .page_size = 16};
    model.pools.push_back({.kind = schema::StatePool::Kind::kRecurrent, .slot_pages = 20});
    scheduler_ = std::make_unique<Scheduler>(model, Limits{pages, 2, 512}, true);
  }

  // A prompt of the first `kept` of `earlier` and `fresh` new tokens, run to its end.
  std::shared_ptr<Sequence> Turn(std::vector<int32_t> earlier, int32_t kept, int32_t fresh,
                                 int32_t answer) {
    earlier.resize(kept);
    earlier.resize(kept + fresh, ++added_);
    const auto sequence = std::make_shared<Sequence>(Sequence{
        .tokens = earlier, .prompt_length = kept + fresh, .max_length = kept + fresh + answer});
    scheduler_->Add(sequence);
    while (!scheduler_->is_idle()) RunStep();
    return sequence;
  }
};

// The next turn has all of the answer, or lacks a stop string, or lacks the reasoning and the few
// tokens that opened it. The cache is too small for all the snapshots that a long answer passes.
TEST_F(HybridSchedulerTest, RecomputesLittleOfAChatsLastTurn) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    OpenHybrid(500);
    const auto prompt = static_cast<int32_t>(20 + random() % 1200);
    const auto answer = static_cast<int32_t>(10 + random() % 3000);
    const int32_t kept = std::array{prompt + answer, prompt + answer - 9, prompt - 9}[trial % 3];
    const int32_t reused = Turn(Turn({}, 0, prompt, answer)->tokens, kept, 30, 1)->reused;
    EXPECT_LE(kept - reused, 160) << prompt << " and " << answer;
    EXPECT_EQ(scheduler_->stats().free_pages, 500);
  }
}

TEST_F(HybridSchedulerTest, TakesASnapshotWherePromptsPart) {
  OpenHybrid(500);
  const std::vector<int32_t> first = Turn({}, 0, 500, 1)->tokens;
  EXPECT_EQ(Turn(first, 300, 100, 1)->reused, 0);
  EXPECT_EQ(Turn(first, 300, 100, 1)->reused, 288);
}

TEST_F(HybridSchedulerTest, NeverRunsATokenThroughAStateTwice) {
  OpenHybrid(500);
  const std::shared_ptr<Sequence> sequence = Add(100, 50);
  RunStep();
  EXPECT_EQ(scheduler_->Plan().at(0).position, 100);
  scheduler_->Postpone(sequence);
  const Row again = scheduler_->Plan().at(0);
  EXPECT_EQ(again.position, 80);
  EXPECT_NE(again.slots.origin, again.slots.destination);
}

TEST(StateCacheTest, ForgetsTheLeastRecentlyUsedPrefixOnlyWhenNoPageIsBlank) {
  StateCache cache({.context_length = 8, .page_size = 1}, 3, 1);
  const auto was_cached = [&](int32_t token) {
    const std::vector tokens = {token};
    State state = cache.Share("", tokens);
    const bool found = state.length == 1;
    EXPECT_TRUE(cache.Reserve(state, 1));
    state.length = 1;
    cache.Free(state, tokens);
    return found;
  };
  for (const int32_t token : {1, 2, 3}) EXPECT_FALSE(was_cached(token));
  EXPECT_TRUE(was_cached(1));
  EXPECT_FALSE(was_cached(4));
  EXPECT_TRUE(was_cached(1));
  EXPECT_TRUE(was_cached(3));
  EXPECT_FALSE(was_cached(2));
}

TEST(StateCacheTest, FreesAVeryLongPrefix) {
  const auto root = std::make_shared<Prefix>();
  std::shared_ptr<Prefix> prefix = root;
  for (int i = 0; i < 100'000; ++i) prefix = prefix->FindOrAdd("a");
  prefix.reset();
  EXPECT_EQ(root->Find("a"), nullptr);
}

}  // namespace
}  // namespace hvm::vm::llm
