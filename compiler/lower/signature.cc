#include "compiler/lower/signature.h"

#include <algorithm>
#include <set>
#include <vector>

#include "compiler/ir/state.h"

namespace hvm::lower {
namespace {

bool IsSymbol(const ir::Dim& dim) {
  return dim.atom() != nullptr && dim.atom()->kind == ir::Atom::Kind::kSymbol;
}

std::vector<ir::Dim> InputSymbols(const ir::Graph& graph) {
  std::vector<ir::Dim> symbols;
  for (const ir::Value* input : graph.inputs()) {
    for (const ir::Dim& dim : input->shape()) {
      if (IsSymbol(dim) && std::ranges::count(symbols, dim) == 0) symbols.push_back(dim);
    }
  }
  return symbols;
}

template <typename Visit>
void ForEachVariableDim(const ir::Graph& graph, const Visit& visit) {
  for (int input = 0; input < std::ssize(graph.inputs()); ++input) {
    const ir::Shape& shape = graph.inputs()[input]->shape();
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (!shape[axis].constant()) visit(input, axis, shape[axis]);
    }
  }
}

schema::TensorSpec InterfaceSpec(const std::string& name, const ir::TensorType& type) {
  if (static_cast<int>(type.dtype) < kInterfaceDTypeCount) return SpecOf(name, type);
  throw ir::GraphError("'" + name + "' is " + Name(type.dtype) +
                       ", which an input or an output cannot be: cast it inside the model");
}

}  // namespace

schema::TensorSpec SpecOf(const std::string& name, const ir::TensorType& type) {
  schema::TensorSpec spec{.name = name, .dtype = type.dtype};
  for (const ir::Dim& dim : type.shape) {
    spec.shape.push_back(dim.constant() ? schema::Dim{.size = dim.offset()}
                                        : schema::Dim{.text = ir::ToString(dim)});
  }
  return spec;
}

schema::Signature SignatureOf(const ir::Graph& graph) {
  schema::Signature signature;
  const std::set<const ir::Value*> state = ir::StateOf(graph);
  for (const ir::Value* input : graph.inputs()) {
    signature.inputs.push_back(InterfaceSpec(input->name, input->type));
    signature.inputs.back().is_state = state.contains(input);
  }
  for (const ir::Output& output : graph.outputs()) {
    signature.outputs.push_back(InterfaceSpec(output.name, output.value->type));
  }
  for (const ir::Dim& symbol : InputSymbols(graph)) {
    const ir::Atom& atom = *symbol.atom();
    signature.symbols.push_back({atom.name, atom.bounds.min, atom.bounds.max, atom.typical});
  }
  return signature;
}

void BindSymbols(const ir::Graph& graph, schema::Assembler& code, DimEmitter& dims) {
  const std::vector<ir::Dim> symbols = InputSymbols(graph);
  ForEachVariableDim(graph, [&](int input, int axis, const ir::Dim& dim) {
    if (!IsSymbol(dim)) return;
    const schema::Register size = code.Dim(input, axis);
    const int symbol = static_cast<int>(std::ranges::find(symbols, dim) - symbols.begin());
    code.Bind(symbol, size, input, axis);
    if (!dims.Knows(dim)) dims.Define(dim, size);
  });
  ForEachVariableDim(graph, [&](int input, int axis, const ir::Dim& dim) {
    if (!IsSymbol(dim)) code.CheckDim(input, axis, dims.Emit(dim));
  });
}

}  // namespace hvm::lower
