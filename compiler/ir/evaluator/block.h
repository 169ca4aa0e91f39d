// The values that Evaluate computes with: small matrices of one element type, which broadcast
// against each other as NumPy's arrays do. The arithmetic is that of kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/ir/expr.h"

namespace hvm::ir {

// Row-major. Copies share their elements, which only the maker of a block writes.
class Block {
 public:
  // The elements are not initialised.
  Block(DType dtype, int rows, int columns);
  // One element, from a literal or a constant index.
  explicit Block(const Expr& number);
  static Block OfIndex(int64_t index);

  DType dtype() const { return dtype_; }
  int rows() const { return rows_; }
  int columns() const { return columns_; }
  int count() const { return rows_ * columns_; }
  template <typename T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(words_.get());
  }

 private:
  DType dtype_;
  int rows_;
  int columns_;
  std::shared_ptr<uint64_t[]> words_;
};

// Each extent of `block` must be 1 or the one given.
Block Broadcast(const Block& block, int rows, int columns);
// As Fn::kCast does. This alone takes and gives the narrow floats.
Block Convert(const Block& block, DType dtype);
// Any function but kCast.
Block Apply(Fn fn, std::vector<Block> args);
// Division and remainder of i64 indices, as Dim defines them.
Block DivideIndices(Atom::Kind kind, const Block& a, const Block& b);

}  // namespace hvm::ir
