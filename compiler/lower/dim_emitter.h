// Turns symbolic integers into bytecode, computing each sum and product once.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "compiler/ir/dim.h"
#include "schema/assembler.h"

namespace hvm::lower {

// It remembers the registers that hold on every path to the next instruction. So code that may be
// skipped, or repeated, is written through a copy, which takes what it learns with it.
class DimEmitter {
 public:
  explicit DimEmitter(schema::Assembler& code) : code_(&code) {}

  // `value` must not change while this emitter is in use.
  void Define(const ir::Dim& symbol, schema::Register value);
  // Whether every symbol in `dim` is defined. If not, Emit throws GraphError.
  bool Knows(const ir::Dim& dim) const;
  // What the name of no defined symbol starts with.
  std::string NewPrefix() const;

  schema::Register Emit(const ir::Dim& dim);
  schema::Register Emit(schema::Opcode opcode, schema::Register a, schema::Register b);

 private:
  schema::Register EmitAtom(const ir::AtomPtr& atom);
  schema::Register EmitProduct(const ir::Dim::Term& term);

  schema::Assembler* code_;
  std::map<ir::Dim, schema::Register, ir::DimOrder> atoms_;
  std::map<std::tuple<schema::Opcode, int32_t, int32_t>, schema::Register> results_;
};

}  // namespace hvm::lower
