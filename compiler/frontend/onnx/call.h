// One node of the model, as its operator's importer sees it.
//
// A call remembers which attributes and inputs were asked for. The node is refused if it has any
// other, so that a newer opset's option cannot be silently ignored.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/weights/blocked.h"

namespace hvm::ops {
class Region;
}  // namespace hvm::ops

namespace hvm::onnx {

struct Attribute;
struct Graph;
struct Node;
class Scope;
class Sequence;

using Integers = std::vector<int64_t>;
using Values = std::vector<ir::Value*>;

// A node's outputs. One that the node does not want may be null or missing.
struct Results {
  Results(ir::Value* value) : values{value} {}
  Results(Values values) : values(std::move(values)) {}
  Results(std::initializer_list<ir::Value*> values) : values(values) {}

  Values values;
};

class Call {
 public:
  Call(Scope& scope, const Node& node);

  ir::Graph& graph() const;
  int64_t opset() const;  // Of the node's domain.

  int input_count() const;
  ir::Value* Input(int index);
  ir::Value* OptionalInput(int index);  // Null if it is left out.
  Values Inputs();
  // Nothing, unless the input is an initializer with a type of four bits, which those refuse.
  std::optional<weights::Codes> FourBitInput(int index);
  // The elements of an integer input. Those that come from data are read at run time, as symbols.
  ir::Shape Dims(int index, const std::string& what);
  ir::Dim OneDim(int index, const std::string& what);
  ir::Shape Sizes(int index, const std::string& what);  // Guarded not to be negative.
  // What was the attribute `name` until it became an input, from wherever it is, if anywhere.
  std::optional<ir::Shape> MovedDims(const std::string& name, int index);

  const Sequence& SequenceInput(int index);
  // A tensor, or a value that stands for a sequence. Hold makes one, and Held gives its sequence or
  // null.
  ir::Value* AnyInput(int index);
  ir::Value* Hold(Sequence sequence);
  const Sequence* Held(const ir::Value* value) const;

  int output_count() const;
  bool Wants(int output) const;

  bool Has(const std::string& name) const { return attributes_.contains(name); }
  // Without a fallback, the attribute is required. Int and Ints refuse what does not fit in 32
  // bits, so that a product of two cannot overflow. The wide forms are for data, and for open ends.
  int64_t Int(const std::string& name, std::optional<int64_t> fallback = std::nullopt);
  int64_t WideInt(const std::string& name, std::optional<int64_t> fallback = std::nullopt);
  bool Flag(const std::string& name, bool fallback = false) { return Int(name, fallback) != 0; }
  int Axis(const std::string& name, int64_t fallback, int rank);  // In [0, rank).
  double Float(const std::string& name, std::optional<double> fallback = std::nullopt);
  std::string String(const std::string& name, const char* fallback = nullptr);
  // The position in `choices` of a string attribute, whose default is the first.
  int Choice(const std::string& name, std::initializer_list<const char*> choices);
  Integers Ints(const std::string& name, const Integers& fallback = {});
  Integers WideInts(const std::string& name, const Integers& fallback = {});
  std::vector<double> Floats(const std::string& name);
  std::vector<std::string> Strings(const std::string& name);
  DType Type(const std::string& name, std::optional<DType> fallback = std::nullopt);
  ir::Value* Tensor(const std::string& name);
  const Graph& Subgraph(const std::string& name);
  // Accepts attributes that make no difference here.
  void Ignore(std::initializer_list<const char*> names);

  // Imports a subgraph into `region`, which captures what it uses from outside; gives its outputs.
  Values Import(const Graph& subgraph, ops::Region& region, const Values& inputs);
  // The same, in line.
  Values Import(const Graph& subgraph, const Values& inputs);

  // Imports the node as another operator of `inputs`, with the same attributes. As gives only the
  // first output.
  ir::Value* As(const std::string& op, Values inputs);
  Values AllAs(const std::string& op, Values inputs);
  Values AllAs(const std::function<Results(Call&)>& import, Values inputs);

  // Whether `condition`, 1 or 0, holds, for a node whose result's rank depends on that. The node is
  // imported again for each answer that is possible, and so is the rest of its graph.
  bool Decide(const ir::Dim& condition, bool usual);

  // Throws if the node has something that was never asked for.
  void CheckAllUsed() const;

 private:
  ir::Value* FindInput(int index);
  const Attribute* Find(const std::string& name, bool required);

  Scope& scope_;
  const Node& node_;
  std::map<std::string, const Attribute*> attributes_;
  std::set<std::string> used_attributes_;
  std::set<int> used_inputs_;
  std::optional<Values> inputs_;  // In place of the node's.
};

// The same as Call::Dims, for any value.
ir::Shape DimsOf(ir::Value* value, const std::string& what);
ir::Shape SizesOf(ir::Value* value, const std::string& what);
// Throws unless `value` has that rank.
void RequireRank(const ir::Value* value, int rank, const std::string& what);

// A cast to fp8 saturates. Throws if the node's attribute "saturate" asks for another.
void RequireSaturation(Call& call, DType to);

}  // namespace hvm::onnx
