#include "compiler/codegen/parameters.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/problem_writer.h"

namespace hvm::codegen {
namespace {

ir::Dim Magnitude(const ir::Dim& dim);

ir::Dim Magnitude(const ir::AtomPtr& atom) {
  ir::Dim self(atom);
  if (IsSize(self)) return atom->bounds.min >= 0 ? self : ir::Max(self, -self);
  // An extent, and a divisor made of extents, is positive wherever an index is used, though its
  // bounds may not show it. A loose bound here would be multiplied from axis to axis.
  const auto positive = [](const ir::Dim& dim) {
    return IsSize(dim) ? ir::Max(dim, 1) : Magnitude(dim);
  };
  if (atom->kind == ir::Atom::Kind::kVariable) return positive(atom->a);
  if (atom->kind == ir::Atom::Kind::kMod) return positive(atom->b);
  if (atom->kind != ir::Atom::Kind::kFloorDiv) return Magnitude(atom->a) + Magnitude(atom->b);
  return IsSize(atom->b) ? Magnitude(atom->a) / positive(atom->b) + 1 : Magnitude(atom->a);
}

// A size that is at least the absolute value of `dim`, and of each of its partial sums.
ir::Dim Magnitude(const ir::Dim& dim) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  const auto absolute = [](int64_t x) { return x < -kHuge || x > kHuge ? kHuge : std::abs(x); };
  ir::Dim sum = absolute(dim.offset());
  for (const ir::Dim::Term& term : dim.terms()) {
    if (absolute(term.coefficient) == kHuge) return kHuge;
    ir::Dim product = absolute(term.coefficient);
    for (const ir::AtomPtr& factor : term.factors) product = product * Magnitude(factor);
    sum = sum + product;
  }
  return sum;
}

}  // namespace

bool IsSize(const ir::Dim& dim) {
  bool fixed = true;
  ir::ForEachLeaf(dim, [&](const ir::Dim& leaf) {
    fixed = fixed && leaf.atom()->kind == ir::Atom::Kind::kSymbol;
  });
  return fixed;
}

std::string Parameters::Intern(const std::string& key, Parameter parameter) {
  absl::StrAppend(&parameter.name, list_.size());
  const auto [entry, added] = names_.emplace(key, parameter.name);
  if (added) Add(std::move(parameter));
  return entry->second;
}

std::string Parameters::Buffer(int index) {
  const ir::Value* value = fused_.buffers().at(index);
  const bool input = index < std::ssize(fused_.group().inputs);
  return Intern(absl::StrCat("buffer ", index),
                {absl::StrCat(input ? "const " : "", TypeName(value->storage.dtype), "*"),
                 input ? "in" : "out", Stored{value}});
}

std::string Parameters::Size(const ir::Dim& size) {
  NoteIndex(size);
  return Intern("size " + ir::ToString(size), {"Index", "size", codegen::Size{size, true}});
}

std::string Parameters::StatusWord() {
  return Intern("status", {"i32*", "status", codegen::StatusWord{}});
}

std::string Parameters::ErrorCode(const std::string& message) {
  return Intern("error " + message, {"i32", "error", codegen::ErrorCode{message}});
}

void Parameters::NoteIndex(const ir::Dim& index) { magnitudes_.insert(Magnitude(index)); }

}  // namespace hvm::codegen
