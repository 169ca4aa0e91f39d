// The form that an answer must have, and its translation for the engine.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "vm/llm/constraint/regex.h"

namespace hvm::vm::llm {

// As in hvm_constraint.
struct Constraint {
  enum class Kind : uint8_t { kJson = 1, kJsonSchema, kRegex, kGrammar, kChoices, kStructuralTag };
  struct Reasoning {
    std::string begin;
    std::string end;
  };

  Kind kind = Kind::kJson;
  std::string text;
  std::vector<std::string> choices;
  std::optional<Reasoning> reasoning;
};

// Every kind of constraint becomes one of XGrammar's structural tags.
struct StructuralTag {
  std::string json;
  // As in Holes.
  std::string marker;
  std::vector<Gbnf> expressions;
  std::string own_text;  // Its strings outside its schemas, which may spell special tokens.
};

// With an empty `reasoning->begin` the answer starts inside reasoning, and with another it may.
absl::StatusOr<StructuralTag> ToStructuralTag(const Constraint& constraint);

}  // namespace hvm::vm::llm
