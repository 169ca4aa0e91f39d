// XGrammar, behind an interface that neither throws its errors nor shows its headers.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "vm/llm/constraint/constraint.h"

namespace hvm::vm::llm {

// Follows one text through a grammar. For one thread at a time.
class GrammarParser {
 public:
  virtual ~GrammarParser() = default;

  // It takes a token of the latest mask.
  virtual absl::Status Accept(int32_t token) = 0;
  // Sets the bits of the tokens that may come next, as in schema::decoder::kTokenMasks. The first
  // parser of a grammar compiles it here, and the first at each place tries the whole vocabulary.
  virtual absl::Status FillMask(std::span<int32_t> mask) = 0;
  virtual bool is_complete() const = 0;
  // The same for the parsers that share a cache of masks.
  virtual const void* grammar() const = 0;
};

// Compiles grammars for one vocabulary, into a bounded cache. Any number of threads may use it.
class GrammarEngine {
 public:
  // The bytes of each token. One that has none is never allowed.
  explicit GrammarEngine(const std::vector<std::string>& tokens);
  ~GrammarEngine();

  struct Opened {
    std::unique_ptr<GrammarParser> parser;
    std::chrono::steady_clock::time_point cached_at;  // When its grammar was first asked for.
  };

  // It compiles nothing, and fails only for a grammar that has failed to compile before. The engine
  // must outlive the parser's use.
  absl::StatusOr<Opened> NewParser(const StructuralTag& tag);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace hvm::vm::llm
