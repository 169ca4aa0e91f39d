// The values that one run's inputs give to a signature's symbols.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "schema/program.h"
#include "vm/tensor.h"

namespace hvm::vm {

class Symbols {
 public:
  explicit Symbols(const schema::Signature& signature) : signature_(signature) {}

  // Forgets every value. `inputs` is in the signature's order and must outlive the run.
  void Reset(std::span<const TensorView> inputs);

  // The instructions of the same names.
  absl::Status Bind(int64_t symbol, int64_t value, int64_t input, int64_t axis);
  absl::Status CheckDim(int64_t input, int64_t axis, int64_t value) const;

  // For an error's end: " (with batch = 2, length = 7)", or nothing if no symbol has a value.
  std::string Describe() const;

 private:
  struct Binding {
    int64_t value;
    int64_t input;
    int64_t axis;
  };

  // "axis 1 of input 'ids' (i64[2, 7])".
  std::string Place(int64_t input, int64_t axis) const;

  const schema::Signature& signature_;
  std::span<const TensorView> inputs_;
  std::vector<std::optional<Binding>> bindings_;
};

}  // namespace hvm::vm
