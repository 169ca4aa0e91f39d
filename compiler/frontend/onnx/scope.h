// Imports the nodes of one graph, subgraph or function body, and knows what its names stand for.
#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/frontend/onnx/call.h"
#include "compiler/frontend/onnx/model.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/sequence.h"
#include "compiler/frontend/onnx/tensors.h"
#include "compiler/ops/control.h"

namespace hvm::onnx {

// Ends an import early, for a reason that is no fault of the node.
struct Interruption : std::exception {};

// What all the scopes of one import share.
struct Importer {
  const Model& model;
  const OperatorTable& operators;
  TensorLoader& loader;
  // Sees each guard once its node is imported, and may throw an Interruption.
  std::function<void(const ir::Guard&)> see_guard;
  // A loop's body is imported again for each shape that turns out to vary, and counts again.
  int64_t nodes = 0;
  // Among values, a sequence is stood for by an empty constant of its own.
  std::map<ir::ConstantPtr, Sequence> sequences;
};

class Scope {
 public:
  // Of the model's main graph.
  Scope(Importer& importer, ir::Graph& graph);

  // Of a subgraph, whose nodes go into `region` or, without one, into this scope's graph.
  Scope Nested(const Graph& subgraph, ops::Region* region);

  // Imports every node, and gives the outputs.
  Values Run(const Values& inputs);

  // See Call::Decide.
  bool Decide(const ir::Dim& condition, bool usual);

  Importer& importer() const { return importer_; }
  ir::Graph& graph() const { return *graph_; }
  // Null for an input that is left out.
  ir::Value* Find(const std::string& name);
  // Nothing, unless `name` is an initializer with a type of four bits, which Find refuses.
  std::optional<weights::Codes> FindCodes(const std::string& name);
  ir::Value* Load(const Tensor& tensor);
  // What stands for a sequence, and the sequence that a value stands for, or null.
  ir::Value* Hold(Sequence sequence);
  const Sequence* Held(const ir::Value* value) const;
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

  struct Decision {
    ir::Dim condition;
    bool holds;
  };
  // What Decide throws at a new question, with the usual answer.
  struct Undecided : Interruption {
    explicit Undecided(Decision usual) : usual(std::move(usual)) {}
    Decision usual;
  };
  // The answers to the new questions that one node asks, in their order.
  using Answers = std::deque<bool>;

  // Lies a level deeper.
  Scope Inner(const Graph& source, ir::Graph& graph);
  void Count(size_t nodes);
  void ImportNode(const Node& node);
  Values Import(const Node& node);
  Values Inline(const Node& node, const Function& function);
  ops::Yield Outputs();

  // These are in cases.cc.
  ops::Yield RunFrom(size_t first, Answers answers);
  Scope Case(ops::Region& region);
  std::optional<std::string> Objection(size_t node, const Answers& answers);
  std::optional<ops::Yield> Fork(size_t node, Answers& answers, const Decision& usual);

  Importer& importer_;
  ir::Graph* graph_;
  const Graph* source_;
  Frame frame_;
  int depth_ = 1;
  Scope* outer_ = nullptr;
  ops::Region* region_ = nullptr;
  std::map<std::string, ir::Value*> values_;

  // The scope that this one is imported in line with, and that decides for it. Null if none is.
  Scope* host_ = nullptr;
  std::vector<Decision> decisions_;
  Answers answers_;
  int forks_ = 0;          // That this is a case of.
  bool is_trial_ = false;  // It ends at the next new question.
};

}  // namespace hvm::onnx
