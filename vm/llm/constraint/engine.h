// XGrammar, behind an interface that neither throws its errors nor shows its headers.
#pragma once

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

  virtual absl::Status Accept(int32_t token) = 0;
  // Sets the bits of the tokens that may come next, as in schema::decoder::kTokenMasks. The first
  // time that any parser is at some place in a grammar, this tries the whole vocabulary.
  virtual absl::Status FillMask(std::span<int32_t> mask) = 0;
  virtual bool is_complete() const = 0;
};

// Compiles grammars for one vocabulary, into a bounded cache. Any number of threads may use it.
class GrammarEngine {
 public:
  // The bytes of each token. One that has none is never allowed.
  explicit GrammarEngine(const std::vector<std::string>& tokens);
  ~GrammarEngine();

  absl::StatusOr<std::unique_ptr<GrammarParser>> NewParser(const StructuralTag& tag);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace hvm::vm::llm
