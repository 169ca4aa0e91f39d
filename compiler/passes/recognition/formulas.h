// Masks and indices are often functions of position alone, however many operators spell them out.
// Seen as such, they can be proved uniform, causal or in range.
#pragma once

#include <map>
#include <optional>

#include "compiler/ir/graph.h"

namespace hvm::passes {

class Formulas {
 public:
  // The element of `value` at `position`, if a short expression with no loads gives it.
  std::optional<ir::Expr> At(const ir::Value* value, const ir::Position& position);
  // The body of the definition of `node`, with each operand that has a formula put in.
  ir::Expr Inline(const ir::Node& node);

 private:
  std::optional<ir::Compute> Derive(const ir::Value* value);

  std::map<const ir::Value*, std::optional<ir::Compute>> known_;
};

}  // namespace hvm::passes
