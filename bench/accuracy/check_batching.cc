// Checks that a decoder's logits for a request do not depend on how the generator schedules it, or
// an encoder's result for a passage on the others in its batch.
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

// The prompts end on both sides of a page's edge, and the first four outgrow twice what the last
// needs. Some draw at random and most have penalties, so that the seeds and the counts must follow
// them from row to row.
std::vector<hvm::Request> MakeRequests(int64_t vocabulary) {
  std::mt19937 random(1);
  std::vector<hvm::Request> requests;
  for (const int length : {31, 16, 15, 1, 65}) {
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

struct Differences {
  double tolerance;
  double largest = 0;
  int rows = 0;
  bool agree = true;

  void Add(const float* got, const float* expected, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const double difference = std::abs(got[i] - expected[i]);
      agree = agree && difference <= tolerance;
      largest = std::max(largest, difference);
    }
    ++rows;
  }

  bool Report(const std::string& way) const {
    std::printf("%-28s %3d rows within %.2e: %s\n", way.c_str(), rows, largest,
                agree ? "ok" : "FAILED");
    return agree;
  }
};

// An answer is compared up to its first different token, which must be a near tie.
bool Agree(const std::string& way, const std::vector<Answer>& got,
           const std::vector<Answer>& expected, double tolerance) {
  Differences differences = {tolerance};
  for (size_t request = 0; request < expected.size(); ++request) {
    for (size_t i = 0; i < kAnswerTokens; ++i) {
      const hvm::Token& token = got[request].at(i);
      const hvm::Token& alone = expected[request].at(i);
      differences.Add(token.logits.data(), alone.logits.data(), alone.logits.size());
      if (token.id == alone.id) continue;
      const double gap = std::abs(alone.logits[alone.id] - alone.logits[token.id]);
      differences.agree = differences.agree && gap < tolerance;
      break;
    }
  }
  return differences.Report(way);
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

bool CheckDecoder(const hvm::Model& model, double tolerance) {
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
  options.cache_bytes = SmallestBudget(model, requests.back());
  const hvm::Generator generator(model, options);
  const std::vector<Answer> answers = RunTogether(generator, requests);
  const hvm_generator_stats stats = generator.stats();
  check("after " + std::to_string(stats.preemptions) + " preemptions", answers);
  return passed && stats.free_pages == stats.pages;
}

bool CheckEncoder(const hvm::Model& model, double tolerance) {
  std::vector<hvm::Passage> passages;
  for (const int words : {3, 20, 1, 9}) {
    std::string& text = passages.emplace_back().text.emplace();
    for (int i = 0; i < words; ++i) text += " w" + std::to_string(words + i);
  }
  hvm::Encoder encoder(model);
  const hvm::Tensors together = encoder.Run(passages);
  const auto* got = static_cast<const float*>(together[0].data);
  Differences differences = {tolerance};
  for (const hvm::Passage& passage : passages) {
    const hvm::Tensors alone = encoder.Run({passage});
    differences.Add(got, static_cast<const float*>(alone[0].data), alone[0].shape[1]);
    got += alone[0].shape[1];
  }
  return differences.Report("in a mixed batch");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::fprintf(stderr, "usage: check_batching MODEL.hvm [TOLERANCE]\n");
    return 2;
  }
  try {
    const hvm::Model model(argv[1]);
    const auto check = model.kind() == HVM_MODEL_ENCODER ? CheckEncoder : CheckDecoder;
    return check(model, argc == 3 ? std::stod(argv[2]) : 1e-4) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
