#include "tools/cli/chat/interruptions.h"

#include <semaphore.h>

#include <atomic>

namespace hvm::cli {
namespace {

// A signal's handler can reach nothing but globals, and may run on any thread.
// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
std::atomic<bool> is_interrupted = false;
sem_t news;  // Of a token or an interruption.
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

Interruptions::Interruptions() {
  sem_init(&news, 0, 0);
  struct sigaction action = {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int /*signal*/) {
    is_interrupted = true;
    sem_post(&news);
  };
  sigaction(SIGINT, &action, &earlier_);
}

Interruptions::~Interruptions() { sigaction(SIGINT, &earlier_, nullptr); }

Generation Interruptions::Submit(const Generator& generator, Request request) {
  is_interrupted = false;
  request.notify = [] { sem_post(&news); };
  return generator.Submit(request);
}

std::optional<Token> Interruptions::Next(Generation& generation) {
  while (!is_interrupted) {
    std::optional<Token> token = generation.Poll();
    if (token || generation.finish() != HVM_FINISH_NOT_YET) return token;
    sem_wait(&news);
  }
  return std::nullopt;
}

}  // namespace hvm::cli
