// Algebra that changes no result. It reasons on definitions, so it covers every operator:
//
//   one whose every element is one number       is that number, expanded
//   one that only picks elements of an operand  is a view: x * 1, a gather at a range
//   a chain of views                            is nothing, a reshape or a transpose, if it can be
//   one that is constant along an axis          is computed once, and then expanded
//   a matmul with an inner size of 1            is a product
#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> Simplify(const ir::Graph& graph);

}  // namespace hvm::passes
