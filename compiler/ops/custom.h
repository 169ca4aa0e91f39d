// A call of a user's operator. It is an anchor whose kernel is the user's source, which the node
// carries, so that a graph needs nothing beside itself.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ops/custom_operator.h"

namespace hvm::ops {

// With ir::kCustomSource, an attribute of such a node beside the operator's own, which cannot
// start so.
inline constexpr char kCustomFile[] = "@file";

// Applies the shape rule, and guards what it cannot prove of the inputs. `attributes` has an
// int64_t or a double for each of the operator's. The node's tensors have their declared ranks:
// axes that the operator merges are reshaped before and after it.
std::vector<ir::Value*> Custom(const CustomOperator& op, std::vector<ir::Value*> inputs,
                               ir::Attributes attributes);

// The operator that `node` calls.
CustomOperator OperatorOf(const ir::Node& node);
// The named sizes and the integer attributes in that call.
NamedSizes SizesIn(const CustomOperator& op, const ir::Node& node);

}  // namespace hvm::ops
