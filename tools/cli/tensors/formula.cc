#include "tools/cli/tensors/formula.h"

#include <charconv>

#include "schema/arithmetic.h"

namespace hvm::cli {
namespace {

using schema::Opcode;

class FormulaReader {
 public:
  FormulaReader(std::string_view text, const Sizes& sizes) : rest_(text), sizes_(sizes) {}

  std::optional<int64_t> Read() && {
    const int64_t value = Sum();
    return failed_ || !rest_.empty() ? std::nullopt : std::optional(value);
  }

 private:
  static constexpr int kMaxDepth = 256;

  int64_t Fail() {
    failed_ = true;
    return 0;
  }

  bool Take(std::string_view token) {
    if (failed_ || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  int64_t Apply(Opcode opcode, int64_t a, int64_t b) {
    const std::optional<int64_t> result = schema::Compute(opcode, a, b);
    return result ? *result : Fail();
  }

  int64_t Sum() {
    int64_t sum = Product();
    while (true) {
      const bool adds = Take(" + ");
      if (!adds && !Take(" - ")) return sum;
      sum = Apply(adds ? Opcode::kAdd : Opcode::kSub, sum, Product());
    }
  }

  int64_t Product() {
    int64_t product = Factor();
    while (true) {
      if (Take("*")) {
        product = Apply(Opcode::kMul, product, Factor());
      } else if (Take("/")) {
        product = Apply(Opcode::kFloorDiv, product, Factor());
      } else if (Take("%")) {
        product = Apply(Opcode::kFloorMod, product, Factor());
      } else {
        return product;
      }
    }
  }

  // A sum, and the token that must follow it.
  int64_t SumBefore(std::string_view end) {
    if (++depth_ > kMaxDepth) return Fail();
    const int64_t sum = Sum();
    --depth_;
    return Take(end) ? sum : Fail();
  }

  // The longest name that the text starts with, and that is not the start of a longer word.
  const Sizes::value_type* FindSymbol() const {
    const Sizes::value_type* found = nullptr;
    for (const auto& symbol : sizes_) {
      const size_t length = symbol.first.size();
      if (length == 0 || !rest_.starts_with(symbol.first)) continue;
      if (length == rest_.size() || std::string_view(" *%/,)").find(rest_[length]) != rest_.npos) {
        found = &symbol;
      }
    }
    return found;
  }

  int64_t Factor() {
    if (const auto* symbol = FindSymbol()) {
      rest_.remove_prefix(symbol->first.size());
      return symbol->second;
    }
    if (!rest_.starts_with("--") && Take("-")) return Apply(Opcode::kSub, 0, Factor());
    if (Take("(")) return SumBefore(")");
    if (const bool is_min = Take("min("); is_min || Take("max(")) {
      const int64_t first = SumBefore(", ");
      return Apply(is_min ? Opcode::kMin : Opcode::kMax, first, SumBefore(")"));
    }
    int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    rest_.remove_prefix(end - rest_.data());
    return error == std::errc() ? number : Fail();
  }

  std::string_view rest_;
  const Sizes& sizes_;
  int depth_ = 0;
  bool failed_ = false;
};

}  // namespace

std::optional<int64_t> Evaluate(std::string_view formula, const Sizes& sizes) {
  return FormulaReader(formula, sizes).Read();
}

}  // namespace hvm::cli
