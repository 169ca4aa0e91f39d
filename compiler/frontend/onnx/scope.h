// Imports the nodes of one graph, subgraph or function body, and knows what its names stand for.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "compiler/frontend/onnx/call.h"
#include "compiler/frontend/onnx/model.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/tensors.h"

namespace hvm::onnx {

class Scope {
 public:
  // Of the model's main graph.
  Scope(const Model& model, const OperatorTable& operators, TensorLoader& loader, ir::Graph& graph);

  // Of a subgraph, whose nodes go into `region` or, without one, into this scope's graph.
  Scope Nested(const Graph& subgraph, ops::Region* region);

  // Imports every node, and gives the outputs.
  Values Run(const Values& inputs);

  ir::Graph& graph() const { return *graph_; }
  // Null for an input that is left out.
  ir::Value* Find(const std::string& name);
  // Nothing, unless `name` is an initializer with a type of four bits, which Find refuses.
  std::optional<weights::Codes> FindCodes(const std::string& name);
  ir::Value* Load(const Tensor& tensor);
  int64_t OpsetOf(const Node& node) const;
  // With references to a function's attributes resolved.
  std::map<std::string, const Attribute*> AttributesOf(const Node& node) const;

 private:
  // What a subgraph shares with the graph or the function that it is in.
  struct Frame {
    const Opsets* opsets;
    std::map<std::string, const Attribute*> arguments;
    std::string prefix;  // Of its nodes' names: the calls that led here.
  };

  // Shares this one's count of nodes, and lies a level deeper.
  Scope Inner(const Graph& source, ir::Graph& graph) const;
  Values Import(const Node& node);
  Values Inline(const Node& node, const Function& function);

  const Model& model_;
  const OperatorTable& operators_;
  TensorLoader& loader_;
  ir::Graph* graph_;
  const Graph* source_;
  Frame frame_;
  int depth_ = 1;
  // A loop's body is imported again for each shape that turns out to vary, and counts again.
  std::shared_ptr<int64_t> imported_ = std::make_shared<int64_t>(0);
  Scope* outer_ = nullptr;
  ops::Region* region_ = nullptr;
  std::map<std::string, ir::Value*> values_;
};

}  // namespace hvm::onnx
