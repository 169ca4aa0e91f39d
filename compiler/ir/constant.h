// Tensors that are known at compile time. A weight is a view of the mapped source file or a pending
// computation on other constants, so only the one being written out need be in memory.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/shape.h"

namespace hvm::ir {

// Row-major elements, perhaps unaligned, and what keeps them alive.
struct Bytes {
  std::span<const std::byte> span;
  std::shared_ptr<const void> owner;

  static Bytes Own(std::vector<std::byte> bytes);
};

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

// Says that a constant is `source` with its axes in another order.
struct Permutation {
  Compute compute;
  ConstantPtr source;
};

// Immutable, and safe to share between threads. A subclass may know more of its elements, as a
// quantised weight knows its codes.
class Constant {
 public:
  Constant(TensorType type, Bytes bytes);
  // `produce` runs at each Read, unless the result is small enough to keep.
  Constant(TensorType type, std::function<Bytes()> produce,
           std::optional<Permutation> permutation = std::nullopt);
  virtual ~Constant() = default;

  const TensorType& type() const { return type_; }  // Its shape is static.
  int64_t count() const;
  const std::optional<Permutation>& permutation() const { return permutation_; }
  Bytes Read() const;
  // Each element as a literal or a constant index. For small constants.
  std::vector<Expr> Elements() const;

 private:
  TensorType type_;
  std::function<Bytes()> produce_;
  std::optional<Permutation> permutation_;
};

// From literals or constant indices, which are converted to the type.
ConstantPtr MakeConstant(const TensorType& type, const std::vector<Expr>& elements);
using Rearrange = std::function<void(std::span<std::byte>)>;
// The pending result of `compute`, which mentions no symbol, converted to the type. Reading it
// throws GraphError if a kBind's index is out of range. `rearrange` can then change the bytes in
// place.
ConstantPtr Evaluate(TensorType type, Compute compute, std::vector<ConstantPtr> operands,
                     Rearrange rearrange = nullptr);

}  // namespace hvm::ir
