// The graph: tensors in SSA form, and the operators between them, in an order that can be run.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/constant.h"
#include "compiler/ir/expr.h"
#include "compiler/ir/shape.h"

namespace hvm::ir {

// Thrown where a graph cannot be built: shapes that disagree, an axis out of range. Operators nest
// too deeply for a Status at each step; the front end and the pipeline catch it and say where.
class GraphError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Graph;
struct Node;

// How a value lies in memory if it is stored. This changes neither its type nor its meaning.
struct Storage {
  DType dtype = DType::kF32;  // A float may be stored in another float type.
  std::vector<int> order;     // The axes, from the outermost to the contiguous one.

  static Storage RowMajor(const TensorType& type);
  bool operator==(const Storage&) const = default;
};

struct Value {
  Graph* graph;
  std::string name;  // From the source model. May be empty, and need not be unique.
  TensorType type;
  Storage storage;
  Node* producer = nullptr;  // Null for an input or a constant.
  ConstantPtr constant;      // Always row-major and of `type`; lowering converts it to `storage`.
  // The row-major elements of a small tensor that depends on symbols alone, such as a shape.
  std::optional<std::vector<Expr>> elements;

  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
  int rank() const { return static_cast<int>(type.shape.size()); }
  // A negative axis counts from the end.
  const Dim& dim(int axis) const { return type.shape.at(axis < 0 ? axis + rank() : axis); }
};

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, Shape>;
using Attributes = std::map<std::string, Attribute>;

struct Node {
  std::string op;
  Attributes attributes;  // For passes and people. `compute` does not depend on them.
  std::vector<Value*> operands;
  std::vector<Value*> results;
  // The definition of the one result. Operators without one have a schedule of their own.
  std::optional<Compute> compute;
  // Nested graphs see the symbols of this one, but none of its values.
  std::vector<std::shared_ptr<Graph>> regions;
  std::vector<Dim> defines;          // Symbols whose values come from data, at this node.
  std::vector<std::string> sources;  // The source model's nodes that this stands for.

  Value* result() const { return results.front(); }
  template <typename T>
  const T& attribute(const std::string& name) const {
    return std::get<T>(attributes.at(name));
  }
};

// What must hold of the symbols for the graph to be valid, checked at run time.
struct Guard {
  enum class Relation : uint8_t { kEqual, kLessEqual };

  Dim a;
  Relation relation;
  Dim b;
  std::string message;
};

// An operand as a definition sees it: `x(position)` is its element.
struct Operand {
  int index;
  DType dtype;

  Expr operator()(Position position) const { return Load(index, dtype, std::move(position)); }
};
using Definition = std::function<Expr(const std::vector<Operand>& operands, const Position& at)>;

struct Output {
  std::string name;
  Value* value;
};

// Owns its nodes and values, which point back at it, so it stays where it was made.
class Graph {
 public:
  explicit Graph(std::string name) : name_(std::move(name)) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const std::string& name() const { return name_; }
  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }
  const std::vector<Guard>& guards() const { return guards_; }

  Value* AddInput(std::string name, TensorType type);
  Value* AddConstant(ConstantPtr constant, std::string name = "");
  // A small tensor of expressions that load nothing: a constant, or else a "literal" node.
  Value* AddElements(const TensorType& type, std::vector<Expr> elements);
  void AddOutput(std::string name, Value* value);

  // Adds an operator by its definition. What is known at compile time is folded, and adds no node.
  Value* Define(std::string op, std::vector<Value*> operands, const TensorType& type,
                const Definition& definition, Attributes attributes = {});
  // Adds `node` as it is, with new results of these types.
  Node* AddNode(Node node, const std::vector<TensorType>& results);

  // Each adds a guard, unless it is proved. One that cannot hold throws GraphError.
  void RequireEqual(const Dim& a, const Dim& b, const std::string& message);
  void RequireLessEqual(const Dim& a, const Dim& b, const std::string& message);

  // The `sources` of the nodes that are added from now on.
  void SetSources(std::vector<std::string> sources) { sources_ = std::move(sources); }
  const std::vector<std::string>& sources() const { return sources_; }

  // Drops the nodes that no output needs.
  void Prune();

 private:
  Value* NewValue(std::string name, TensorType type);

  std::string name_;
  std::vector<Value*> inputs_;
  std::vector<Output> outputs_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Value>> values_;
  std::vector<Guard> guards_;
  std::vector<std::string> sources_;
};

// Functions share weights by sharing constants. The first is the model's entry.
struct Module {
  std::vector<std::unique_ptr<Graph>> functions;
};

// The nodes that read each value, in order and once each. Outputs do not count.
using Users = std::map<const Value*, std::vector<Node*>>;
Users FindUsers(const Graph& graph);
bool IsOutput(const Value& value);

}  // namespace hvm::ir
