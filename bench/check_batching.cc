// Checks that a decoder's logits for a request do not depend on how the generator schedules it.
//
//   check_batching MODEL.hvm [TOLERANCE]      The default, 1e-4, suits fp32.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <future>
#include <random>
#include <semaphore>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"

namespace {

using Answer = std::vector<hvm::Token>;

constexpr int kAnswerTokens = 24;

// The prompts end on both sides of the usual page edges. Two requests draw at random, and most have
// penalties, so that the seeds and the counts must follow them from row to row.
std::vector<hvm::Request> MakeRequests(int64_t vocabulary) {
  std::mt19937 random(1);
  std::vector<hvm::Request> requests;
  for (const int length : {37, 1, 16, 65, 31}) {
    hvm::Request& request = requests.emplace_back();
    for (int i = 0; i < length; ++i)
      request.tokens.push_back(static_cast<int32_t>(random() % vocabulary));
    request.max_tokens = kAnswerTokens;
    request.ignore_end_tokens = true;
    request.logits = true;
    request.seed = length;
    request.sampling.temperature = requests.size() % 2 == 0 ? 0.8 : 0;
    if (requests.size() > 1) request.sampling.frequency_penalty = 0.5;
  }
  return requests;
}

Answer Read(hvm::Generation generation) {
  Answer answer;
  while (auto token = generation.Next()) answer.push_back(*std::move(token));
  return answer;
}

std::vector<Answer> RunInTurn(const hvm::Generator& generator,
                              const std::vector<hvm::Request>& requests) {
  std::vector<Answer> answers;
  for (const hvm::Request& request : requests) answers.push_back(Read(generator.Submit(request)));
  return answers;
}

// The generator is held at the first request's first token until the others are queued, so that the
// next step mixes their prompts with its decoding.
std::vector<Answer> RunTogether(const hvm::Generator& generator,
                                std::vector<hvm::Request> requests) {
  std::counting_semaphore<> started(0);
  std::promise<void> queued;
  requests.front().notify = [&started, all = queued.get_future().share()] {
    started.release();
    all.wait();
  };
  std::vector<hvm::Generation> generations;
  try {
    for (const hvm::Request& request : requests) {
      generations.push_back(generator.Submit(request));
      if (generations.size() == 1) started.acquire();
    }
  } catch (const hvm::Error&) {
    queued.set_value();
    throw;
  }
  queued.set_value();
  std::vector<Answer> answers;
  for (hvm::Generation& generation : generations) answers.push_back(Read(std::move(generation)));
  return answers;
}

bool IsNearTie(const hvm::Token& expected, int32_t other, double tolerance) {
  return std::abs(expected.logits[expected.id] - expected.logits[other]) < tolerance;
}

// An answer is compared up to its first different token, which must be a near tie.
bool Agree(const std::string& way, const std::vector<Answer>& got,
           const std::vector<Answer>& expected, double tolerance) {
  double largest = 0;
  int compared = 0;
  bool agree = true;
  for (size_t request = 0; request < expected.size(); ++request) {
    for (size_t i = 0; i < kAnswerTokens; ++i) {
      const hvm::Token& token = got[request].at(i);
      const hvm::Token& alone = expected[request].at(i);
      for (size_t id = 0; id < alone.logits.size(); ++id) {
        const double difference = std::abs(token.logits[id] - alone.logits[id]);
        agree = agree && difference <= tolerance;
        largest = std::max(largest, difference);
      }
      ++compared;
      if (token.id == alone.id) continue;
      agree = agree && IsNearTie(alone, token.id, tolerance);
      break;
    }
  }
  std::printf("%-40s %3d tokens, logits within %.2e: %s\n", way.c_str(), compared, largest,
              agree ? "ok" : "FAILED");
  return agree;
}

// The smallest power of two of bytes that holds `request`.
int64_t SmallestBudget(const hvm::Model& model, hvm::Request request) {
  for (int64_t budget = 1;; budget *= 2) {
    try {
      const hvm::Generator generator(model, {.cache_bytes = budget, .max_sequences = 1});
      generator.Submit(request).Cancel();
      return budget;
    } catch (const hvm::Error& error) {
      if (error.kind() != HVM_ERROR_INVALID_ARGUMENT) throw;
    }
  }
}

bool Check(const hvm::Model& model, double tolerance) {
  constexpr int kSequences = 8;
  std::vector<hvm::Request> requests;
  std::vector<Answer> alone;
  bool passed = true;
  const auto check = [&](const std::string& way, const std::vector<Answer>& answers) {
    passed = Agree(way, answers, alone, tolerance) && passed;
  };
  {
    const hvm::Generator generator(model, {.max_sequences = kSequences});
    requests = MakeRequests(generator.stats().vocabulary);
    alone = RunInTurn(generator, requests);
    const std::vector<Answer> again = RunInTurn(generator, requests);
    const int64_t cached = generator.stats().cached_tokens;
    check("from " + std::to_string(cached) + " cached tokens", again);
  }
  hvm::GeneratorOptions options = {.max_sequences = kSequences, .reuse_prefixes = false};
  check("in a mixed batch", RunTogether(hvm::Generator(model, options), requests));
  options.max_step_tokens = 7;
  check("in a batch, in chunks of 7", RunTogether(hvm::Generator(model, options), requests));
  options.max_step_tokens = 0;
  options.cache_bytes = SmallestBudget(model, requests[3]);
  const hvm::Generator generator(model, options);
  const std::vector<Answer> answers = RunTogether(generator, requests);
  const hvm_generator_stats stats = generator.stats();
  check("after " + std::to_string(stats.preemptions) + " preemptions", answers);
  return passed && stats.free_pages == stats.pages;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::fprintf(stderr, "usage: check_batching MODEL.hvm [TOLERANCE]\n");
    return 2;
  }
  try {
    return Check(hvm::Model(argv[1]), argc == 3 ? std::stod(argv[2]) : 1e-4) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
