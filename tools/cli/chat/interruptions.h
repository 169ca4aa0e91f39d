// Lets Ctrl-C stop an answer, where it would otherwise end the program.
#pragma once

#include <csignal>
#include <optional>

#include "hvm/hvm.hpp"

namespace hvm::cli {

// It handles SIGINT while it lives, so there can be only one.
class Interruptions {
 public:
  Interruptions();
  ~Interruptions();
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;

  // Forgets any interruption so far.
  static Generation Submit(const Generator& generator, Request request);
  // As Generation::Next, but there is no token after an interruption, even amid a long prompt.
  static std::optional<Token> Next(Generation& generation);

 private:
  struct sigaction earlier_ = {};
};

}  // namespace hvm::cli
