// bench, for a model that generates text.
#include <algorithm>
#include <chrono>
#include <optional>
#include <random>
#include <vector>

#include "absl/strings/str_format.h"
#include "tools/cli/clock.h"
#include "tools/cli/commands/bench.h"
#include "tools/cli/reports.h"
#include "tools/cli/session.h"

namespace hvm::cli {
namespace {

constexpr int kBenchTokens = 128;
constexpr int64_t kFewestRuns = 3;

struct Measurements {
  std::vector<double> first_token_ms;
  std::vector<double> tokens_per_s;
};

// Decoding is timed from when every request has its first token until the last has ended.
void Measure(const Generator& generator, Request request, const BenchFlags& flags,
             Measurements& measurements) {
  std::mt19937 random(measurements.first_token_ms.size());
  std::uniform_int_distribution<int32_t> ids(
      0, static_cast<int32_t>(generator.stats().vocabulary) - 1);
  request.tokens.resize(flags.prompt_tokens);
  std::vector<Generation> generations;
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < flags.batch; ++i, ++request.seed) {
    std::ranges::generate(request.tokens, [&] { return ids(random); });
    generations.push_back(generator.Submit(request));
  }
  for (Generation& generation : generations) {
    generation.Next();
    measurements.first_token_ms.push_back(MillisecondsSince(start));
  }
  const Clock::time_point decoding_start = Clock::now();
  const int64_t tokens_before = generator.stats().generated_tokens;
  for (Generation& generation : generations) {
    while (generation.finish() == HVM_FINISH_NOT_YET) generation.Next();
  }
  const auto tokens = static_cast<double>(generator.stats().generated_tokens - tokens_before);
  const Seconds elapsed = Clock::now() - decoding_start;
  if (tokens > 0) measurements.tokens_per_s.push_back(tokens / elapsed.count());
}

}  // namespace

absl::Status BenchDecoder(const Model& model, const BenchFlags& flags, double load_ms) {
  GeneratorOptions options = flags.decoder.generator;
  options.max_sequences = flags.batch;
  options.reuse_prefixes = false;
  const Clock::time_point opening = Clock::now();
  std::optional<Generator> generator = OpenGenerator(model, options, flags.session);
  const double opening_ms = MillisecondsSince(opening);
  Request request = RequestOf(flags.decoder, kBenchTokens);
  request.ignore_end_tokens = !request.constraint;
  if (const int64_t context = generator->stats().context_length;
      int64_t{flags.prompt_tokens} + request.max_tokens > context) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "--prompt-tokens %d and --max-tokens %d exceed the model's context of %d; lower one",
        flags.prompt_tokens, request.max_tokens, context));
  }

  Measurements warm_up;
  Measure(*generator, request, flags, warm_up);
  Measurements measurements;
  DecodingSpeed speed = {.device = model.device(),
                         .load_ms = load_ms,
                         .first_run_ms = opening_ms + warm_up.first_token_ms.front()};
  const Clock::time_point begin = Clock::now();
  for (; speed.runs < kFewestRuns || Clock::now() - begin < Seconds(flags.seconds); ++speed.runs) {
    Measure(*generator, request, flags, measurements);
  }
  speed.first_token_ms = Median(measurements.first_token_ms);
  if (!measurements.tokens_per_s.empty()) speed.tokens_per_s = Median(measurements.tokens_per_s);

  generator.reset();  // A profile needs its memory.
  const std::string text = absl::StrFormat(
      "%sfirst token after %.2f ms (%d runs on %s)\nload %.1f ms, first run's first token %.1f ms",
      speed.tokens_per_s ? absl::StrFormat("decoding %.1f tokens/s, ", *speed.tokens_per_s) : "",
      speed.first_token_ms, speed.runs, speed.device, speed.load_ms, speed.first_run_ms);
  return ReportBench(model, flags, text, ToJson(speed), [&](const Model& watched) {
    Measurements unused;
    Measure(OpenGenerator(watched, options, flags.session), request, flags, unused);
  });
}

}  // namespace hvm::cli
