#include "compiler/lower/dim_emitter.h"

#include <optional>

#include "compiler/codegen/multiprocessors.h"
#include "compiler/ir/graph.h"

namespace hvm::lower {
namespace {

using schema::Opcode;
using schema::Register;

Opcode OpcodeOf(const ir::Atom& atom) {
  switch (atom.kind) {
    case ir::Atom::Kind::kFloorDiv:
      return Opcode::kFloorDiv;
    case ir::Atom::Kind::kMod:
      return Opcode::kFloorMod;
    case ir::Atom::Kind::kMin:
      return Opcode::kMin;
    case ir::Atom::Kind::kMax:
      return Opcode::kMax;
    case ir::Atom::Kind::kSymbol:
    case ir::Atom::Kind::kVariable:
      break;
  }
  throw ir::GraphError("a size depends on '" + atom.name + "', which has no value at that point");
}

}  // namespace

void DimEmitter::Define(const ir::Dim& symbol, Register value) { atoms_[symbol] = value; }

bool DimEmitter::Knows(const ir::Dim& dim) const {
  bool known = true;
  ir::ForEachLeaf(dim, [&](const ir::Dim& leaf) { known = known && atoms_.contains(leaf); });
  return known;
}

std::string DimEmitter::NewPrefix() const { return "#" + std::to_string(atoms_.size()) + "#"; }

Register DimEmitter::Emit(const ir::Dim& dim) {
  std::optional<Register> sum;
  for (const ir::Dim::Term& term : dim.terms()) {
    const Register product = EmitProduct(term);
    sum = sum ? Emit(Opcode::kAdd, *sum, product) : product;
  }
  if (!sum) return code_->Const(dim.offset());
  return dim.offset() == 0 ? *sum : Emit(Opcode::kAdd, *sum, code_->Const(dim.offset()));
}

Register DimEmitter::Emit(Opcode opcode, Register a, Register b) {
  const auto [entry, is_new] = results_.try_emplace({opcode, a.index, b.index});
  if (is_new) entry->second = code_->Binary(opcode, a, b);
  return entry->second;
}

// The coefficient comes last, since the sizes of a model are mostly multiples of a few products.
Register DimEmitter::EmitProduct(const ir::Dim::Term& term) {
  Register product = EmitAtom(term.factors.front());
  for (size_t i = 1; i < term.factors.size(); ++i) {
    product = Emit(Opcode::kMul, product, EmitAtom(term.factors[i]));
  }
  if (term.coefficient == 1) return product;
  return Emit(Opcode::kMul, product, code_->Const(term.coefficient));
}

Register DimEmitter::EmitAtom(const ir::AtomPtr& atom) {
  const ir::Dim key(atom);
  if (const auto known = atoms_.find(key); known != atoms_.end()) return known->second;
  if (atom->name == codegen::kMultiprocessorsSymbol)
    return atoms_[key] = code_->Multiprocessors(atom->typical);
  const Opcode opcode = OpcodeOf(*atom);
  const Register a = Emit(atom->a);
  const Register b = Emit(atom->b);
  return atoms_[key] = Emit(opcode, a, b);
}

}  // namespace hvm::lower
