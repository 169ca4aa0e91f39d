// Sizes that come from data, and control flow. These operators become bytecode rather than kernels,
// so their operands and results, and their regions' inputs and outputs, are stored as declared:
// row-major and in their own types. A node's `defines` have values from that node on.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// The row-major elements of a bool or integer tensor of static shape. Unless they are Dims
// already, they become new symbols, defined by a "read" node that waits for the device. The run
// fails if one is outside `bounds`. `what` names the tensor in symbols and errors, as in "pads".
std::vector<ir::Dim> Read(ir::Value* tensor, const std::string& what,
                          ir::Bounds bounds = {-ir::kUnbounded, ir::kUnbounded},
                          int64_t typical = 1);

// A nested graph that is being built.
class Region {
 public:
  Region(const ir::Graph& parent, const std::string& role);

  ir::Graph& graph() const { return *graph_; }
  // What stands here for a value of the enclosing graph. Known elements stay known.
  ir::Value* Capture(ir::Value* outer);
  // Whether `dim` mentions a symbol that is defined here, or by the node that this is a region of.
  bool IsLocal(const ir::Dim& dim) const;
  // Adds the graph to the node's regions, and what it captured to the node's operands.
  void AttachTo(ir::Node& node) const;

 private:
  std::string place_;
  std::shared_ptr<ir::Graph> graph_;
  std::vector<ir::Value*> captured_;
  std::map<const ir::Value*, ir::Value*> inner_;
};

// "if": the results of one of two branches, which must agree in types and ranks. A dimension in
// which they differ becomes a new symbol.
//   operands    the inputs of the first region, then those of the second
//   attributes  "condition" (a Shape of one): the first region runs unless it is 0
//               "then", "else" (Shapes): the values of `defines` after each region
using Branch = std::function<std::vector<ir::Value*>(Region& region)>;
std::vector<ir::Value*> If(ir::Graph& graph, const ir::Dim& condition, const Branch& then_branch,
                           const Branch& else_branch);

// The results of a branch. Those of a model's last "if" may differ in rank from the other branch's.
// They then get leading axes of size 1, which the model's outputs omit again.
struct Yield {
  std::vector<ir::Value*> values;
  ir::Shape padding;  // How many such axes each has. May be empty.
};
// The same operator, of regions that are built. Its attribute "padding" is that of its results.
Yield If(ir::Graph& graph, const ir::Dim& condition, const Region& then_region, const Yield& firsts,
         const Region& else_region, const Yield& seconds);
// How many of the leading axes of a model's output are padding.
ir::Dim PaddingOf(const ir::Value& output);

// What one iteration of a loop gives.
struct Iteration {
  std::vector<ir::Value*> carried;  // For the next iteration, or else the loop's first results.
  std::vector<ir::Value*> stacked;  // Its other results: these from every iteration, on a new axis.
  ir::Dim proceed = 1;              // The loop ends if this is 0.
};

// "loop": runs `body` for each `index` below `limit`, or until it says to stop. A carried value may
// change its dimensions; `body` is then called again, with symbols in their place.
//   operands    the initial carried values, then what the body captured
//   region      inputs as the operands; outputs are the carried values, then the stacked ones
//   attributes  "limit", "proceed" (Shapes of one), and "carried": the number of carried values
//               "initial", "next" (Shapes): the values of `defines`, of which the index is the
//               first, before the loop and after each iteration
using Body = std::function<Iteration(Region& region, const ir::Dim& index,
                                     const std::vector<ir::Value*>& carried)>;
std::vector<ir::Value*> Loop(ir::Graph& graph, const ir::Dim& limit,
                             const std::vector<ir::Value*>& initial, const Body& body);

}  // namespace hvm::ops
