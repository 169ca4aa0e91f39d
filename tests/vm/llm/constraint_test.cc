// How masks meet steps. tests/server/test_schemas.py checks what the masks allow.
#include <gtest/gtest.h>

#include <cctype>
#include <future>
#include <latch>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "tests/vm/llm/stand_in.h"
#include "vm/llm/generator.h"

namespace hvm::vm::llm {
namespace {

using std::chrono::microseconds;

// Each character's id is its place here, and the last is the end token.
constexpr std::string_view kAlphabet = "a0b1c2d3e4f5ghijklmnopqrstuvwxyz6789$";
constexpr int32_t kAlphabetEnd = kAlphabet.size() - 1;

Language AlphabetLanguage(const schema::LanguageModel& model) {
  std::string vocabulary;
  for (size_t id = 0; id < kAlphabet.size(); ++id) {
    absl::StrAppendFormat(&vocabulary, R"(%s"%c": %d)", id == 0 ? "" : ",", kAlphabet[id], id);
  }
  const std::string tokenizer = absl::StrFormat(
      R"({"decoder": {"type": "Fuse"}, "model": {"type": "BPE", "merges": [], "vocab": {%s}}})",
      vocabulary);
  return {model, text::Tokenizer::Load(tokenizer), absl::NotFoundError("")};
}

int32_t Scramble(std::span<const int32_t> visible, int32_t generated) {
  uint32_t hash = generated;
  for (const int32_t token : visible) hash = (hash + token + 1) * 2654435761U >> 3;
  return static_cast<int32_t>(hash % kAlphabet.size());
}

// Under "([a-z][0-9])*", with no cache and no batch. The stand-in takes the next id that is
// allowed.
std::vector<int32_t> ScrambledAnswer(const Request& request) {
  std::vector<int32_t> tokens = request.prompt;
  for (int i = 0; i < request.max_tokens && (i == 0 || tokens.back() != kAlphabetEnd); ++i) {
    int32_t id = Scramble(tokens, request.decoding.reads_counts() ? i : 0);
    while (request.constraint && (std::isdigit(kAlphabet[id]) != 0) != (i % 2 == 1)) {
      id = (id + 1) % static_cast<int32_t>(kAlphabet.size());
    }
    tokens.push_back(id);
  }
  return {tokens.begin() + std::ssize(request.prompt), tokens.end()};
}

// The parameters say whether the runner is asynchronous, and how long a step waits for a mask. With
// the short waits, some masks are late and some are not.
class MaskedStepTest : public testing::TestWithParam<std::tuple<bool, int>> {};

INSTANTIATE_TEST_SUITE_P(Runners, MaskedStepTest,
                         testing::Combine(testing::Bool(), testing::Values(0, 30, 200, INT32_MAX)));

TEST_P(MaskedStepTest, GivesEachOfACrowdItsOwnAnswerWheneverItsMasksCome) {
  const auto [is_asynchronous, patience] = GetParam();
  const schema::LanguageModel model = {.context_length = 80,
                                       .vocabulary = kAlphabet.size(),
                                       .page_size = 4,
                                       .pools = {{}, {schema::StatePool::Kind::kWindowed, 6}},
                                       .end_tokens = {kAlphabetEnd}};
  const Limits limits = {.pages = 40, .sequences = 8, .step_tokens = 11, .takes_masks = true};
  auto runner = std::make_unique<StandIn>(model, limits, is_asynchronous, Scramble);
  StandIn& stand_in = *runner;
  Generator generator(AlphabetLanguage(model), std::move(runner), /*reuses_prefixes=*/true,
                      microseconds(patience));
  std::mt19937 random(1);
  std::vector<std::jthread> clients;
  for (int32_t i = 0; i < 40; ++i) {
    Request request = {.prompt = std::vector<int32_t>(1 + random() % 20, 3),
                       .max_tokens = 1 + static_cast<int32_t>(random() % 40)};
    request.prompt.push_back(i % kAlphabetEnd);
    if (i % 3 == 0) request.decoding.sampling.frequency_penalty = 1;
    if (i % 4 != 0) request.constraint = {Constraint::Kind::kRegex, "([a-z][0-9])*"};
    clients.emplace_back([request, generation = generator.Submit(request).value()] {
      std::vector<int32_t> answer;
      while (const auto token = generation->Next(true).value()) answer.push_back(token->id);
      EXPECT_EQ(answer, ScrambledAnswer(request));
    });
  }
  stand_in.Start();
  clients.clear();
  EXPECT_EQ(stand_in.most_queued(), is_asynchronous ? 2 : 1);
  EXPECT_EQ(generator.stats().free_pages, limits.pages);
}

// Its masks after the first come only once `release` is ready.
class HeldParser final : public GrammarParser {
 public:
  explicit HeldParser(std::future<void> release) : release_(std::move(release)) {}

  absl::Status Accept(int32_t /*token*/) override {
    release_.wait();
    return absl::OkStatus();
  }
  absl::Status FillMask(std::span<int32_t> mask) override {
    std::ranges::fill(mask, -1);
    return absl::OkStatus();
  }
  bool is_complete() const override { return false; }
  const void* grammar() const override { return this; }

 private:
  std::future<void> release_;
};

TEST(LateMaskTest, HasItsSequenceSitOutAndThenComputeOneTokenAgain) {
  const schema::LanguageModel model = {.context_length = 80, .vocabulary = 1, .page_size = 4};
  Scheduler scheduler(model, {.pages = 20, .sequences = 2, .step_tokens = 20}, true);
  const Utf8Filter utf8({"a"});
  MaskWorkers workers(1);
  std::promise<void> release;
  const auto matcher =
      std::make_shared<Matcher>(std::make_unique<HeldParser>(release.get_future()),
                                Matcher::Tokens{utf8, {1}, {}}, workers, microseconds(0));
  const auto add = [&](int32_t token) {
    auto sequence = std::make_shared<Sequence>(
        Sequence{.tokens = std::vector(6, token), .prompt_length = 6, .max_length = 40});
    scheduler.Add(sequence);
    return sequence;
  };
  const auto late = add(0);
  const auto other = add(1);
  for (const Row& row : scheduler.Plan()) scheduler.Commit(*row.sequence, 0);
  late->matcher = matcher;
  matcher->Advance(0);

  EXPECT_EQ(scheduler.Plan().size(), 2);
  EXPECT_FALSE(matcher->Await());
  scheduler.Postpone(late);
  for (int i = 0; i < 3; ++i) {
    scheduler.Commit(*other, 0);
    EXPECT_EQ(scheduler.Plan().size(), 1);
  }
  release.set_value();
  while (!matcher->is_ready()) std::this_thread::yield();
  scheduler.Commit(*other, 0);
  const Step step = scheduler.Plan();
  ASSERT_EQ(step.size(), 2);
  EXPECT_EQ(step[0].position, 6);
  EXPECT_EQ(step[0].tokens, std::vector{0});
}

TEST(MaskWorkersTest, LetNoGrammarHoldUpAnother) {
  constexpr int kPerGrammar = 2;
  const std::array<char, 4> grammars = {};
  std::atomic<int> started = 0;
  std::latch held(3 * kPerGrammar);
  std::latch release(1);
  std::latch done(1);
  MaskWorkers workers(kPerGrammar);
  for (int i = 0; i < 30; ++i) {
    workers.Post(&grammars[i % 3], [&] {
      if (++started <= 3 * kPerGrammar) held.count_down();
      release.wait();
    });
  }
  workers.Post(&grammars[3], [&] { done.count_down(); });
  done.wait();
  held.wait();
  EXPECT_EQ(started, 3 * kPerGrammar);
  release.count_down();
}

}  // namespace
}  // namespace hvm::vm::llm
