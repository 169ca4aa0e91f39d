// Gives a generator's requests their matchers. Until one has a constraint, it holds nothing.
#pragma once

#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "vm/llm/constraint/matcher.h"
#include "vm/llm/language.h"
#include "vm/llm/request.h"

namespace hvm::vm::llm {

// Every error about a constraint begins with this.
inline constexpr const char* kCannotEnforce = "cannot enforce the constraint";

// Any number of threads may use it. It must outlive the use of its matchers.
class Constrainer {
 public:
  Constrainer(const Language& language, Matcher::Clock::duration patience);
  ~Constrainer();

  // For a complete request that has a constraint. The special tokens that the constraint spells are
  // added to those that the request keeps. Its first mask is ready, or else the matcher is slow.
  absl::StatusOr<std::shared_ptr<Matcher>> NewMatcher(Request& request);

 private:
  struct Shared;

  Shared& shared();

  const Language& language_;
  const Matcher::Clock::duration patience_;
  std::mutex mutex_;
  std::unique_ptr<Shared> shared_;
};

}  // namespace hvm::vm::llm
