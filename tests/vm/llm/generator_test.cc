#include "vm/llm/generator.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>
#include <thread>

#include "absl/strings/str_join.h"
#include "tests/vm/llm/stand_in.h"
#include "tests/vm/llm/starvation.h"
#include "vm/llm/sampling/alternatives.h"

namespace hvm::vm::llm {
namespace {

using Tokens = std::vector<int32_t>;
using Pieces = std::vector<std::string>;

constexpr int32_t kVocabulary = 97;
constexpr int32_t kEnd = 9;

schema::StatePool Windowed(int32_t window) { return {schema::StatePool::Kind::kWindowed, window}; }
schema::StatePool Recurrent(int32_t pages) {
  return {.kind = schema::StatePool::Kind::kRecurrent, .slot_pages = pages};
}

// Counting up from 0 spells " one two<sep> three€ four five", with the euro sign in three tokens.
constexpr const char* kTokenizer = R"({
  "added_tokens": [{"id": 2, "content": "<sep>", "special": true}],
  "decoder": {"type": "Sequence", "decoders": [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
    {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
  "model": {"type": "BPE", "byte_fallback": true, "merges": [], "vocab": {
    "▁one": 0, "▁two": 1, "<sep>": 2, "▁three": 3, "<0xE2>": 4, "<0x82>": 5, "<0xAC>": 6,
    "▁four": 7, "▁five": 8, "end": 9, "a": 10}}})";

int32_t Hash(std::span<const int32_t> visible, int32_t generated) {
  uint32_t hash = generated;
  for (const int32_t token : visible) hash = (hash + token + 1) * 2654435761U >> 3;
  return static_cast<int32_t>(hash % kVocabulary);
}

int32_t CountUp(std::span<const int32_t> visible, int32_t /*generated*/) {
  return visible.back() + 1;
}

Tokens Range(int32_t first, int32_t count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

struct Answer {
  Tokens tokens;
  Pieces pieces;
  std::vector<float> log_probabilities;
  Finish finish;
};

Answer ReadAll(Generation& generation) {
  Answer answer;
  while (const std::optional<Token> token = generation.Next(true).value()) {
    answer.tokens.push_back(token->id);
    answer.pieces.push_back(token->text);
    answer.log_probabilities.push_back(token->log_probability);
  }
  answer.finish = generation.finish();
  return answer;
}

// The parameter says whether the runner is asynchronous.
class GeneratorTest : public testing::TestWithParam<bool> {
 protected:
  StandIn& Open(const Limits& limits, const Rule& rule = Hash, bool reuses_prefixes = true) {
    auto runner = std::make_unique<StandIn>(model_, limits, GetParam(), rule);
    StandIn& stand_in = *runner;
    generator_ = std::make_unique<Generator>(
        Language{model_, text::Tokenizer::Load(kTokenizer), absl::NotFoundError("")},
        std::move(runner), reuses_prefixes);
    return stand_in;
  }

  std::shared_ptr<Generation> Submit(const Request& request) {
    return generator_->Submit(request).value();
  }
  Answer Run(const Request& request) { return ReadAll(*Submit(request)); }
  void ExpectRefusal(const Request& request, const std::string& reason) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, reason,
                        generator_->Submit(request).status().ToString());
  }

  // What Hash gives with no cache and no batch.
  Tokens Expected(const Request& request) const {
    Tokens tokens = request.prompt;
    for (int i = 0; i < request.max_tokens; ++i) {
      const size_t window = model_.pools.front().window;
      const size_t visible = window == 0 ? tokens.size() : window;
      tokens.push_back(Hash(std::span(tokens).last(std::min(visible, tokens.size())),
                            request.decoding.reads_counts() ? i : 0));
      if (tokens.back() == kEnd && !request.ignores_end) break;
    }
    return {tokens.begin() + std::ssize(request.prompt), tokens.end()};
  }

  int32_t CachedTokens(Request request) {
    request.max_tokens = 2;
    request.ignores_end = true;
    const std::shared_ptr<Generation> generation = Submit(request);
    EXPECT_EQ(ReadAll(*generation).tokens, Expected(request));
    return generation->cached_tokens();
  }

  void ExpectAllPagesBack() const {
    const Stats stats = generator_->stats();
    EXPECT_EQ(stats.free_pages, stats.pages);
    EXPECT_EQ(stats.running + stats.waiting, 0);
  }

  // Prompts begin alike, and a fifth of the requests are dropped part-way.
  void RunCrowd(StandIn& stand_in, bool has_groups = true) {
    std::mt19937 random(1);
    std::vector<std::jthread> clients;
    for (int i = 0; i < 60; ++i) {
      Request request = {.prompt = Range(0, 1 + static_cast<int32_t>(random() % 24)),
                         .max_tokens = 1 + static_cast<int32_t>(random() % 36),
                         .ignores_end = i % 2 == 0};
      for (size_t extra = random() % 4; extra > 0; --extra) request.prompt.push_back(i);
      if (has_groups && i % 4 == 1) request.group = 1 + i / 20;
      if (i % 3 == 0) request.decoding.sampling.frequency_penalty = 1;
      clients.emplace_back([this, request, leaves = i % 5 == 0, generation = Submit(request)] {
        if (leaves) {
          EXPECT_EQ(generation->Next(true).value()->id, Expected(request).front());
          generation->Cancel();
        } else {
          EXPECT_EQ(ReadAll(*generation).tokens, Expected(request));
          EXPECT_EQ(Run(request).tokens, Expected(request));
        }
      });
    }
    stand_in.Start();
    clients.clear();
    Run({.prompt = {1}, .max_tokens = 1});
    ExpectAllPagesBack();
    EXPECT_GT(stand_in.most_rows(), 2);
    EXPECT_GT(generator_->stats().preemptions, 0);
  }

  schema::LanguageModel model_ = {
      .context_length = 80, .vocabulary = kVocabulary, .page_size = 4, .end_tokens = {kEnd}};
  std::unique_ptr<Generator> generator_;
};

INSTANTIATE_TEST_SUITE_P(Runners, GeneratorTest, testing::Bool());

TEST_P(GeneratorTest, QueuesAStepAheadOnlyOnAnAsynchronousRunner) {
  StandIn& stand_in = Open({.pages = 20, .sequences = 2, .step_tokens = 5});
  stand_in.Start();
  const Request request = {.prompt = Range(0, 13), .max_tokens = 20, .ignores_end = true};
  const Answer answer = Run(request);
  EXPECT_EQ(answer.tokens, Expected(request));
  EXPECT_EQ(answer.finish, Finish::kLength);
  EXPECT_EQ(stand_in.most_queued(), GetParam() ? 2 : 1);
  ExpectAllPagesBack();
}

TEST_P(GeneratorTest, FeedsAGivenAnswerToTheModel) {
  Tokens seen;
  const Rule watch = [&](std::span<const int32_t> visible, int32_t /*generated*/) {
    seen.assign(visible.begin(), visible.end());
    return 0;
  };
  Open({.pages = 20, .sequences = 2, .step_tokens = 5}, watch).Start();
  const Answer answer = Run({.prompt = Range(20, 7), .answer = Range(27, 10)});
  EXPECT_EQ(answer.tokens, Range(27, 10));
  EXPECT_EQ(answer.finish, Finish::kLength);
  EXPECT_EQ(seen, Range(20, 16));
  EXPECT_EQ(Run({.prompt = {1}, .answer = {2, kEnd, 3}}).tokens, (Tokens{2, kEnd, 3}));
  ExpectRefusal({.prompt = {1}, .answer = {kVocabulary}}, "ids are 0 to 96");
  ExpectRefusal({.prompt = {1}, .answer = Range(0, 80)}, "context holds 80");
  ExpectRefusal({.prompt = {1}, .max_tokens = 1, .answer = {2}}, "not both");
}

TEST_P(GeneratorTest, GivesEachOfACrowdItsOwnAnswerWhenPagesAreShort) {
  RunCrowd(Open({.pages = 16, .sequences = 8, .step_tokens = 11}));
  EXPECT_GT(generator_->stats().cached_tokens, 0);
}

TEST_P(GeneratorTest, DoesSoWithoutReusingPrefixes) {
  RunCrowd(Open({.pages = 16, .sequences = 8, .step_tokens = 11}, Hash, false),
           /*has_groups=*/false);
  EXPECT_EQ(generator_->stats().cached_tokens, 0);
}

TEST_P(GeneratorTest, DoesSoWithAWindowInACacheSmallerThanOneSequence) {
  model_.pools = {Windowed(10)};
  RunCrowd(Open({.pages = 12, .sequences = 8, .step_tokens = 9}));
}

TEST_P(GeneratorTest, DoesSoWithPagedAndWindowedPools) {
  model_.pools = {{}, Windowed(6), Windowed(6), Windowed(1)};
  RunCrowd(Open({.pages = 36, .sequences = 8, .step_tokens = 9}));
  EXPECT_GT(generator_->stats().cached_tokens, 0);
}

TEST_P(GeneratorTest, DoesSoWithARecurrentPool) {
  model_.pools = {{}, Windowed(6), Recurrent(3)};
  RunCrowd(Open({.pages = 36, .sequences = 8, .step_tokens = 9}));
  EXPECT_GT(generator_->stats().cached_tokens, 0);
}

TEST_P(GeneratorTest, ReusesAPrefixWhoseWindowedPoolsKeptOnlyItsEnd) {
  model_.pools = {{}, Windowed(6), Windowed(6), Windowed(6)};
  // With no window, 80 tokens would take 80 pages.
  Open({.pages = 35, .sequences = 2, .step_tokens = 8}).Start();
  EXPECT_EQ(generator_->context_length(), 80);
  EXPECT_EQ(CachedTokens({.prompt = Range(0, 70)}), 0);
  EXPECT_EQ(CachedTokens({.prompt = Range(0, 74)}), 68);
  EXPECT_EQ(CachedTokens({.prompt = Range(0, 30)}), 0);
}

TEST_P(GeneratorTest, SharesPrefixesOnlyWithinAScope) {
  Open({.pages = 20, .sequences = 2, .step_tokens = 16}).Start();
  EXPECT_EQ(CachedTokens({.prompt = Range(0, 13), .scope = "a"}), 0);
  EXPECT_EQ(CachedTokens({.prompt = Range(0, 13), .scope = "b"}), 0);
  EXPECT_EQ(CachedTokens({.prompt = Range(0, 13)}), 0);
  EXPECT_EQ(CachedTokens({.prompt = Range(0, 13), .scope = "a"}), 12);
}

TEST_P(GeneratorTest, ComputesAGroupsPromptOnceEvenWithoutReuse) {
  StandIn& stand_in = Open({.pages = 40, .sequences = 4, .step_tokens = 32}, Hash, false);
  const Request request = {.prompt = Range(0, 41), .max_tokens = 3, .group = 7};
  const std::vector choices = {Submit(request), Submit(request), Submit(request)};
  stand_in.Start();
  for (const auto& choice : choices) EXPECT_EQ(ReadAll(*choice).tokens, Expected(request));
  EXPECT_EQ(generator_->stats().cached_tokens, 2 * 40);
  EXPECT_EQ(CachedTokens({.prompt = Range(0, 41), .group = 8}), 0);
}

TEST_P(GeneratorTest, ScoresAnEchoedPromptInChunksOrATokenAtATime) {
  for (const int32_t logit_rows : {8, 0}) {
    StandIn& stand_in = Open({20, 2, 16, logit_rows});
    stand_in.Start();
    Request request = {.prompt = Range(10, 24), .max_tokens = 3, .ignores_end = true};
    Tokens all = request.prompt;
    std::ranges::copy(Run(request).tokens, std::back_inserter(all));
    const int steps = stand_in.steps();
    request.echo = Echo::kPrompt;
    const Answer answer = Run(request);
    EXPECT_EQ(answer.tokens, all);
    EXPECT_EQ(stand_in.steps() - steps, logit_rows > 0 ? 5 : 26);
    EXPECT_TRUE(std::isnan(answer.log_probabilities.front()));
    for (size_t i = 1; i < all.size(); ++i) {
      EXPECT_EQ(answer.log_probabilities.at(i), -Hash(std::span(all).first(i), 0)) << i;
    }
    for (const int32_t length : {1, 80}) {
      const Answer alone = Run({.prompt = Range(0, length), .echo = Echo::kPromptOnly});
      EXPECT_EQ(alone.tokens, Range(0, length));
      EXPECT_EQ(alone.finish, Finish::kLength);
    }
    ExpectAllPagesBack();
  }
}

TEST_P(GeneratorTest, EndsNoSoonerThanMinTokens) {
  Open({.pages = 20, .sequences = 2, .step_tokens = 16}, CountUp).Start();
  EXPECT_EQ(Run({.prompt = {6}, .decoding = {{.min_tokens = 2}}}).tokens, (Tokens{7, 8, kEnd}));
  EXPECT_EQ(Run({.prompt = {6}, .decoding = {{.min_tokens = 3}}, .stop_tokens = {11}}).tokens,
            (Tokens{7, 8, 10, 11}));
  EXPECT_EQ(Run({.prompt = {6}, .decoding = {{.min_tokens = 1}}, .stop_strings = {"f"}}).pieces,
            (Pieces{" four", " "}));
}

TEST_P(GeneratorTest, FollowsTheModelsBansAndStopStrings) {
  model_.suppress_tokens = {23};
  model_.begin_suppress_tokens = {20, 25};
  model_.bad_words_ids = {{24, 25, 26}, {1, 28}, {29}};
  model_.stop_strings = {"thr"};
  Open({.pages = 20, .sequences = 2, .step_tokens = 16}, CountUp).Start();
  EXPECT_EQ(Run({.prompt = {19}, .max_tokens = 7}).tokens, (Tokens{21, 22, 24, 25, 27, 28, 30}));
  EXPECT_EQ(Run({.prompt = {0}}).pieces, (Pieces{" two", "", " "}));
  EXPECT_EQ(Run({.prompt = {0}, .max_tokens = 4, .ignores_end = true}).tokens, Range(1, 4));
}

TEST_P(GeneratorTest, FailsOnlyTheRequestWhoseLogitsAreNotFinite) {
  model_.vocabulary = kVocabulary + 1;
  StandIn& stand_in = Open({.pages = 60, .sequences = 4, .step_tokens = 16});
  stand_in.Overflow(kVocabulary);
  // The culprit spoils the prefix that the innocent request shares.
  const auto culprit =
      Submit({.prompt = {0, 1, 2, 3, 4, 5, 6, 7, kVocabulary, 9, 10, 11, 12, 13, 14, 15, 16}});
  const Request request = {.prompt = Range(0, 10), .max_tokens = 5, .ignores_end = true};
  const auto innocent = Submit(request);
  stand_in.Start();
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "logits for position 17 are NaN",
                      culprit->Next(true).status().ToString());
  EXPECT_EQ(ReadAll(*innocent).tokens, Expected(request));
  EXPECT_EQ(innocent->cached_tokens(), 8);
  EXPECT_EQ(CachedTokens(request), 0);
  EXPECT_EQ(stand_in.discards(), 0);
  ExpectAllPagesBack();
}

TEST_P(GeneratorTest, ReusesWholePagesOfPromptsAndAnswersButNeverTheLastToken) {
  Open({.pages = 20, .sequences = 2, .step_tokens = 16}).Start();
  const auto cached_tokens = [&](Tokens prompt) {
    const Request request = {.prompt = std::move(prompt), .max_tokens = 6, .ignores_end = true};
    const std::shared_ptr<Generation> generation = Submit(request);
    EXPECT_EQ(ReadAll(*generation).tokens, Expected(request));
    return generation->cached_tokens();
  };
  Tokens prompt = Range(0, 12);
  EXPECT_EQ(cached_tokens(prompt), 0);
  EXPECT_EQ(cached_tokens(prompt), 8);
  EXPECT_EQ(cached_tokens(Range(4, 8)), 0);
  std::ranges::copy(Expected({.prompt = prompt, .max_tokens = 6, .ignores_end = true}),
                    std::back_inserter(prompt));
  EXPECT_EQ(cached_tokens(prompt), 16);
}

TEST_P(GeneratorTest, EndsEveryRequestWhereverItsThreadRunsOutOfMemory) {
  const Request request = {.prompt = Range(0, 6), .max_tokens = 3, .ignores_end = true};
  int64_t granted = 0;
  for (bool has_failed = true; has_failed; ++granted) {
    SCOPED_TRACE(granted);
    StandIn& stand_in = Open({.pages = 20, .sequences = 3, .step_tokens = 16});
    const std::vector generations = {Submit(request), Submit(request), Submit(request)};
    const Starvation starvation(granted);
    stand_in.Start();
    has_failed = false;
    for (const std::shared_ptr<Generation>& generation : generations) {
      Tokens tokens;
      absl::StatusOr<std::optional<Token>> next;
      while ((next = generation->Next(true)).ok() && *next) tokens.push_back((*next)->id);
      has_failed |= !next.ok();
      EXPECT_TRUE(next.ok() ? tokens == Expected(request)
                            : absl::IsResourceExhausted(next.status()))
          << next.status();
    }
    generator_.reset();
  }
  EXPECT_GT(granted, 50);
}

TEST_P(GeneratorTest, StreamsWholeCharactersUpToTheEndToken) {
  Open({.pages = 20, .sequences = 2, .step_tokens = 16}, CountUp).Start();
  const Answer answer = Run({.prompt = {0}});
  EXPECT_EQ(answer.tokens, Range(1, 9));
  EXPECT_EQ(absl::StrJoin(answer.pieces, ""), " two three€ four five");
  EXPECT_EQ(answer.finish, Finish::kEndToken);

  EXPECT_EQ(
      Run({.prompt = {0}, .is_chat = true, .max_tokens = 2, .keeps_special_tokens = true}).pieces,
      (Pieces{"two", "<sep>"}));
  EXPECT_EQ(Run({.prompt = {3}, .max_tokens = 1}).pieces, (Pieces{"\uFFFD"}));
  EXPECT_EQ(Run({.prompt = {8}, .max_tokens = 2, .ignores_end = true}).pieces,
            (Pieces{"end", "a"}));
}

TEST_P(GeneratorTest, LeaksNothingOfAStopStringAndLosesNothingOfANearMiss) {
  Open({.pages = 20, .sequences = 2, .step_tokens = 16}, CountUp).Start();
  const Answer stopped = Run({.prompt = {0}, .stop_strings = {"five", "wo th"}});
  EXPECT_EQ(stopped.pieces, (Pieces{" t", "", ""}));
  EXPECT_EQ(stopped.finish, Finish::kStopString);
  ExpectAllPagesBack();
  EXPECT_EQ(Run({.prompt = {6}, .stop_strings = {"our fix", "ive!"}}).pieces,
            (Pieces{" f", "our f", "ive"}));
}

TEST_P(GeneratorTest, StopsWhereTheContextOrTheCacheEnds) {
  Open({.pages = 30, .sequences = 2, .step_tokens = 16}).Start();
  EXPECT_EQ(Run({.prompt = Range(0, 77), .max_tokens = 9, .ignores_end = true}).tokens.size(), 3);
  Open({.pages = 3, .sequences = 2, .step_tokens = 16}).Start();
  EXPECT_EQ(Run({.prompt = Range(0, 5), .ignores_end = true}).tokens.size(), 7);
  EXPECT_EQ(Run({.prompt = Range(0, 5), .max_tokens = 50, .ignores_end = true}).tokens.size(), 7);
  EXPECT_EQ(generator_->context_length(), 12);
}

TEST_P(GeneratorTest, NamesWhatIsWrongWithARequest) {
  Open({.pages = 3, .sequences = 2, .step_tokens = 16}).Start();
  ExpectRefusal({}, "no tokens");
  ExpectRefusal({.prompt = Range(0, 80)}, "80 tokens, but the model's context");
  ExpectRefusal({.prompt = Range(0, 12)}, "budget holds 12 tokens");
  ExpectRefusal({.prompt = {1}, .answer = Range(0, 12)}, "budget holds 12 tokens");
  ExpectRefusal({.prompt = {1}, .max_tokens = 2, .decoding = {{.min_tokens = 3}}}, "is only 2");
  ExpectRefusal({.prompt = {1}, .decoding = {.logit_bias = {{kVocabulary, 1}}}}, "the id 97");
  ExpectRefusal({.prompt = {1}, .decoding = {.logit_bias = {{1, NAN}}}}, "nan for token 1");
  ExpectRefusal({.prompt = {1}, .decoding = {.logit_bias = std::vector<Bias>(1025)}}, "is 1024");
  ExpectRefusal({.prompt = {1, kVocabulary}}, "token 1 has the id 97");
  ExpectRefusal({.prompt = {-1}}, "token 0 has the id -1");
  ExpectRefusal({.prompt = {1}, .decoding = {{.top_p = 1.5}}}, "`top_p` is 1.5");
  ExpectRefusal({.prompt = {1}, .decoding = {{.presence_penalty = NAN}}}, "nan");
  ExpectRefusal({.prompt = {1}, .stop_strings = {""}}, "stop string is empty");
  ExpectRefusal({.prompt = {1}, .stop_strings = {"\xA9"}}, "stop string is not UTF-8");
  ExpectRefusal({.prompt = {1}, .stop_strings = Pieces(1025, "a")}, "the limit is 1024");
  ExpectRefusal({.prompt = {1}, .stop_strings = {std::string(4097, 'a')}}, "the limit is 4096");
}

TEST_P(GeneratorTest, CancelsAWaitingRequestAndNotifiesOfEachToken) {
  StandIn& stand_in = Open({.pages = 20, .sequences = 1, .step_tokens = 16});
  std::atomic<int> notices = 0;
  const auto running =
      Submit({.prompt = {1}, .max_tokens = 5, .ignores_end = true, .notify = [&] { ++notices; }});
  const auto waiting = Submit({.prompt = {2}});
  EXPECT_FALSE(running->Next(false).value());
  EXPECT_EQ(running->finish(), Finish::kNotYet);
  waiting->Cancel();
  EXPECT_EQ(ReadAll(*waiting).finish, Finish::kCancelled);
  stand_in.Start();
  EXPECT_EQ(ReadAll(*running).tokens.size(), 5);
  ExpectAllPagesBack();
  generator_.reset();
  EXPECT_EQ(notices, 5);
}

TEST_P(GeneratorTest, NotifiesOfACancellationThatNoTokenComesWith) {
  StandIn& stand_in = Open({.pages = 20, .sequences = 1, .step_tokens = 16});
  std::atomic<int> notices = 0;
  const auto running = Submit({.prompt = {1}, .max_tokens = 5, .ignores_end = true});
  Submit({.prompt = {2}, .notify = [&] { ++notices; }})->Cancel();
  stand_in.Start();
  ReadAll(*running);
  EXPECT_EQ(notices, 1);
}

TEST_P(GeneratorTest, FailsEveryRequestAfterTheDeviceHasFailed) {
  StandIn& stand_in = Open({.pages = 20, .sequences = 1, .step_tokens = 16});
  const auto running = Submit({.prompt = {1}, .max_tokens = 2, .ignores_end = true});
  const auto waiting = Submit({.prompt = {2}});
  stand_in.FailAfter(1);
  stand_in.Start();
  EXPECT_TRUE(running->Next(true).value());
  EXPECT_FALSE(running->Next(true).ok());
  EXPECT_FALSE(waiting->Next(true).ok());
  EXPECT_EQ(waiting->finish(), Finish::kFailed);
  ExpectRefusal({.prompt = {1}}, "the generator has stopped: the device is lost");
}

TEST_P(GeneratorTest, TakesAStepAgainAfterAnException) {
  StandIn& stand_in = Open({.pages = 16, .sequences = 8, .step_tokens = 32});
  stand_in.ThrowAfter(0);
  const Request request = {.prompt = Range(0, 20), .max_tokens = 5, .ignores_end = true};
  stand_in.Start();
  EXPECT_EQ(Run(request).tokens, Expected(request));
  EXPECT_EQ(stand_in.discards(), 1);
}

TEST_P(GeneratorTest, TakesSmallerStepsWhenWorkingMemoryIsShort) {
  StandIn& stand_in = Open({.pages = 16, .sequences = 8, .step_tokens = 32});
  stand_in.LimitTokens(9);
  RunCrowd(stand_in);
  EXPECT_GT(stand_in.discards(), 0);
}

TEST_P(GeneratorTest, FailsARequestThatFindsNoMemoryEvenAloneAndGoesOn) {
  StandIn& stand_in = Open({.pages = 16, .sequences = 8, .step_tokens = 32});
  stand_in.LimitTokens(0);
  stand_in.Start();
  const Request request = {.prompt = Range(0, 20), .max_tokens = 5, .ignores_end = true};
  EXPECT_TRUE(absl::IsResourceExhausted(Submit(request)->Next(true).status()));
  stand_in.LimitTokens(32);
  EXPECT_EQ(Run(request).tokens, Expected(request));
  ExpectAllPagesBack();
}

TEST_P(GeneratorTest, FailsOnlyTheRequestThatAKernelRejects) {
  model_.vocabulary = kVocabulary + 1;
  StandIn& stand_in = Open({.pages = 60, .sequences = 8, .step_tokens = 16});
  stand_in.Poison(kVocabulary);
  std::vector<std::pair<Request, std::shared_ptr<Generation>>> innocents;
  std::shared_ptr<Generation> culprit;
  for (int i = 0; i < 9; ++i) {
    const Request request = {.prompt = Range(0, 3 + i), .max_tokens = 1 + i, .ignores_end = true};
    innocents.emplace_back(request, Submit(request));
    if (i == 4) culprit = Submit({.prompt = {0, 1, 2, 3, kVocabulary, 5}});
  }
  stand_in.Start();
  EXPECT_EQ(culprit->Next(true).status().message(), "an index is out of range");
  for (const auto& [request, generation] : innocents) {
    EXPECT_EQ(ReadAll(*generation).tokens, Expected(request));
  }
  EXPECT_TRUE(generator_->health().ok());
  ExpectAllPagesBack();
}

TEST(TokenBytesTest, KeepLeadingSpacesAndPartsOfCharacters) {
  const text::Tokenizer tokenizer = text::Tokenizer::Load(kTokenizer).value();
  EXPECT_EQ(tokenizer.Bytes(0), " one");
  EXPECT_EQ(tokenizer.Bytes(2), "<sep>");
  EXPECT_EQ(tokenizer.Bytes(4), "\xE2");
}

TEST(AlternativesTest, AreTheLikeliestWithTheirLogProbabilities) {
  Token token = {.id = 0, .log_probability = std::log(0.125F)};
  FindAlternatives(std::vector{std::log(1.F), std::log(5.F), -INFINITY, std::log(2.F)}, 2, token);
  EXPECT_EQ(token.alternatives, Tokens({1, 3}));
  EXPECT_NEAR(token.alternative_log_probabilities.at(1), std::log(0.25), 1e-6);
}

}  // namespace
}  // namespace hvm::vm::llm
