// What a function declares to its callers, and the bytecode that holds them to it.
#pragma once

#include <string>

#include "compiler/ir/graph.h"
#include "compiler/lower/dim_emitter.h"
#include "schema/assembler.h"
#include "schema/program.h"

namespace hvm::lower {

schema::TensorSpec SpecOf(const std::string& name, const ir::TensorType& type);
schema::Signature SignatureOf(const ir::Graph& graph);

// Gives each symbol its value from the inputs' shapes, and checks their other dimensions. Every
// symbol must be a whole dimension of some input.
void BindSymbols(const ir::Graph& graph, schema::Assembler& code, DimEmitter& dims);

}  // namespace hvm::lower
