// Symbolic integers: the dimensions of tensors and the indices of kernels.
//
// A Dim is a polynomial over atoms, kept in a normal form, so that two Dims that compare equal are
// equal for all values of their symbols. Division rounds down. A divisor is taken not to be 0:
// where it is, the result is some harmless value.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace hvm::ir {

inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

// Inclusive. An end of plus or minus kUnbounded is open.
struct Bounds {
  int64_t min = 0;
  int64_t max = kUnbounded;
};

class Dim {
 public:
  // A coefficient times one or more atoms, which are sorted.
  struct Term {
    int64_t coefficient;
    std::vector<AtomPtr> factors;
  };

  // NOLINTNEXTLINE(google-explicit-constructor): an integer is a Dim.
  Dim(int64_t constant = 0) : offset_(constant) {}
  explicit Dim(AtomPtr atom);
  Dim(std::vector<Term> terms, int64_t offset);

  // A size that is known at run time. Symbols of one name are the same symbol.
  static Dim Symbol(std::string name, Bounds bounds = {}, int64_t typical = 1);
  // A new index in [0, extent), distinct from every other whatever its name.
  static Dim Variable(std::string name, Dim extent);

  const std::vector<Term>& terms() const;
  int64_t offset() const { return offset_; }
  std::optional<int64_t> constant() const;
  // The atom that this is, or null if it is anything more or less.
  const Atom* atom() const;

 private:
  std::shared_ptr<const std::vector<Term>> terms_;  // Null in a constant.
  int64_t offset_ = 0;
};

struct Atom {
  enum class Kind : uint8_t { kSymbol, kVariable, kFloorDiv, kMod, kMin, kMax };

  Kind kind;
  std::string name;  // Of a symbol or a variable.
  Dim a, b;          // The operands. A variable's extent is `a`.
  Bounds bounds;
  int64_t typical = 0;  // Of a symbol.
};

// The operation applied, and simplified. `kind` is not a symbol or a variable.
Dim Apply(Atom::Kind kind, const Dim& a, const Dim& b);

// Structural: `a != b` does not say that the values differ.
bool operator==(const Dim& a, const Dim& b);
// An arbitrary order for containers. It can differ between runs where variables share a name.
std::strong_ordering Compare(const Dim& a, const Dim& b);
std::strong_ordering Compare(const Atom& a, const Atom& b);
struct DimOrder {
  bool operator()(const Dim& a, const Dim& b) const { return Compare(a, b) < 0; }
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
Dim operator/(const Dim& a, const Dim& b);
Dim operator%(const Dim& a, const Dim& b);  // Has the sign of b.
Dim CeilDiv(const Dim& a, const Dim& b);
Dim RoundUp(const Dim& a, int64_t multiple);
Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);

// Puts the digits of an index back together: 64*(i/64) + i%64 is i.
Dim Recombine(const Dim& dim);

// These prove; false means "not known".
Bounds BoundsOf(const Dim& dim);
bool ProveLessEqual(const Dim& a, const Dim& b);
bool ProveLess(const Dim& a, const Dim& b);
bool ProveMultiple(const Dim& dim, int64_t divisor);

// Replaces each symbol or variable for which `replacement` gives a value, and simplifies.
Dim Substitute(const Dim& dim, const std::function<std::optional<Dim>(const Atom&)>& replacement);
Dim Substitute(const Dim& dim, const std::vector<Dim>& variables, const std::vector<Dim>& values);
// `dim` is coefficient * atom + rest.
struct Linear {
  Dim coefficient;
  Dim rest;
};
Linear Isolate(const Dim& dim, const Atom& atom);
// Visits each symbol and variable that `dim` mentions, perhaps more than once.
void ForEachLeaf(const Dim& dim, const std::function<void(const Dim&)>& visit);
bool Mentions(const Dim& dim, const Dim& leaf);
// The value with each symbol at its typical size and each variable at 0.
int64_t Typical(const Dim& dim);

// As in "2*batch*seq + (seq + 1)/2".
std::string ToString(const Dim& dim);

}  // namespace hvm::ir
