#include "compiler/ops/control.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/fold.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Value;

// Names what the graph's next node defines, as no other node of the model can: "#3" in an entry,
// and "#3.then.0" in one of that node's regions.
std::string NextPlace(const ir::Graph& graph) {
  const bool is_region = graph.name().starts_with('#');
  return absl::StrCat(is_region ? graph.name() + "." : "#", graph.nodes().size());
}

// Adds a symbol to a node that is about to be added to `graph`.
Dim Define(const ir::Graph& graph, ir::Node& node, const std::string& what, ir::Bounds bounds,
           int64_t typical) {
  const std::string name = absl::StrCat(what, NextPlace(graph), ".", node.defines.size());
  return node.defines.emplace_back(Dim::Symbol(name, bounds, typical));
}

bool MentionsAny(const Dim& dim, const ir::Shape& symbols) {
  return std::ranges::any_of(symbols, [&](const Dim& symbol) { return ir::Mentions(dim, symbol); });
}

// The symbols that mean nothing outside a region.
ir::Shape LocalSymbols(const ir::Graph& region) {
  ir::Shape symbols;
  for (const auto& node : region.nodes()) {
    symbols.insert(symbols.end(), node->defines.begin(), node->defines.end());
  }
  return symbols;
}

void AddOutputs(ir::Graph& region, const std::vector<Value*>& values) {
  for (Value* value : values) region.AddOutput(absl::StrCat(region.outputs().size()), value);
}

void CheckAlike(const Value& a, const Value& b, const std::string& what) {
  if (a.dtype() == b.dtype() && a.rank() == b.rank()) return;
  throw ir::GraphError(
      absl::StrCat(what, " is both ", ToString(a.type), " and ", ToString(b.type),
                   "; a type or a rank that varies is not supported. If the choice "
                   "depends on a dimension, fix that dimension or narrow its range"));
}

// Builds one version of a loop, in which the carried dimensions that are `varying` are symbols.
class LoopBuilder {
 public:
  using Axes = std::set<std::pair<size_t, int>>;  // Each is a carried value's index and an axis.

  LoopBuilder(ir::Graph& graph, const Dim& limit, const std::vector<Value*>& initial)
      : graph_(graph), limit_(limit), region_(graph, "body"), node_{.op = "loop"} {
    node_.operands = initial;
    const ir::Bounds trips = {0, std::max<int64_t>(ir::BoundsOf(limit).max, 1)};
    index_ = AddState("index", 0, trips);
    next_.front() = index_ + 1;
  }

  // Returns whether `varying` was complete. If not, adds to it.
  bool BuildBody(const Body& body, Axes& varying) {
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      ir::TensorType type = node_.operands[i]->type;
      for (int axis = 0; axis < std::ssize(type.shape); ++axis) {
        if (varying.contains({i, axis})) type.shape[axis] = AddState("size", type.shape[axis]);
      }
      carried_.push_back(region_.graph().AddInput("", std::move(type)));
    }
    iteration_ = body(region_, index_, carried_);
    if (iteration_.carried.size() != carried_.size()) {
      throw ir::GraphError(absl::StrCat("a loop carries ", carried_.size(),
                                        " values, but its body gives ", iteration_.carried.size()));
    }

    bool is_complete = true;
    for (size_t i = 0; i < carried_.size(); ++i) {
      const Value& after = *iteration_.carried[i];
      CheckAlike(*carried_[i], after, absl::StrCat("carried value ", i));
      for (int axis = 0; axis < after.rank(); ++axis) {
        if (varying.contains({i, axis})) {
          SetNext(carried_[i]->dim(axis), after.dim(axis));
        } else if (carried_[i]->dim(axis) != after.dim(axis)) {
          varying.emplace(i, axis);
          is_complete = false;
        }
      }
    }
    return is_complete;
  }

  std::vector<Value*> Finish() && {
    std::vector<ir::TensorType> types;
    for (const Value* value : carried_) types.push_back(value->type);
    for (const Value* value : iteration_.stacked) types.push_back(StackedType(*value));
    AddOutputs(region_.graph(), iteration_.carried);
    AddOutputs(region_.graph(), iteration_.stacked);
    region_.AttachTo(node_);
    node_.attributes = {{"limit", ir::Shape{limit_}},
                        {"proceed", ir::Shape{iteration_.proceed}},
                        {"carried", std::ssize(carried_)},
                        {"initial", initial_},
                        {"next", next_}};
    return graph_.AddNode(std::move(node_), types)->results;
  }

 private:
  Dim AddState(const std::string& what, const Dim& initial, ir::Bounds bounds = {}) {
    initial_.push_back(initial);
    next_.emplace_back();
    return Define(graph_, node_, what, bounds, std::max<int64_t>(ir::Typical(initial), 1));
  }

  void SetNext(const Dim& symbol, const Dim& value) {
    next_[std::ranges::find(node_.defines, symbol) - node_.defines.begin()] = value;
  }

  // After the loop, the index is the number of iterations. A dimension that only the body knows is
  // that of the first iteration, or 0 if there was none.
  ir::TensorType StackedType(const Value& slice) {
    const bool runs_to_limit = ir::BoundsOf(iteration_.proceed).min > 0;
    ir::TensorType type{slice.dtype(), {runs_to_limit ? ir::Max(limit_, 0) : index_}};
    for (const Dim& dim : slice.shape()) {
      if (!MentionsAny(dim, node_.defines) && !MentionsAny(dim, LocalSymbols(region_.graph()))) {
        type.shape.push_back(dim);
        continue;
      }
      const Dim size = type.shape.emplace_back(AddState("size", 0));
      SetNext(size, dim);
      const Dim is_later = ir::Min(index_, 1);
      region_.graph().RequireEqual(is_later * dim, is_later * size,
                                   "what a loop stacks must have one shape in every iteration");
    }
    return type;
  }

  ir::Graph& graph_;
  Dim limit_;
  Region region_;
  ir::Node node_;
  ir::Shape initial_, next_;
  Dim index_;
  std::vector<Value*> carried_;  // As the body is given them.
  Iteration iteration_;
};

std::optional<ir::Shape> KnownDims(const Value& tensor) {
  const std::optional<std::vector<ir::Expr>> elements = ir::KnownElements(tensor);
  if (!elements) return std::nullopt;
  ir::Shape dims;
  for (const ir::Expr& element : *elements) {
    const ir::Expr index = ir::Cast(element, DType::kI64);
    if (index->kind != ir::ExprNode::Kind::kIndex) return std::nullopt;
    dims.push_back(index->dim);
  }
  return dims;
}

std::string RangeMessage(const std::string& what, ir::Bounds bounds) {
  const std::string subject = absl::StrCat("the values of '", what, "' must be ");
  if (bounds.max == ir::kUnbounded) return absl::StrCat(subject, "at least ", bounds.min);
  if (bounds.min == -ir::kUnbounded) return absl::StrCat(subject, "at most ", bounds.max);
  return absl::StrCat(subject, "from ", bounds.min, " to ", bounds.max);
}

}  // namespace

std::vector<Dim> Read(Value* tensor, const std::string& what, ir::Bounds bounds, int64_t typical) {
  ir::Graph& graph = *tensor->graph;
  const std::optional<int64_t> count = ir::ElementCount(tensor->shape()).constant();
  if (!count || IsFloat(tensor->dtype())) {
    throw ir::GraphError(absl::StrCat("'", what, "' is ", ToString(tensor->type),
                                      ", but must be a fixed number of integers"));
  }
  if (*count == 0) return {};
  const std::string message = RangeMessage(what, bounds);
  if (const std::optional<ir::Shape> dims = KnownDims(*tensor)) {
    for (const Dim& dim : *dims) {
      if (bounds.min != -ir::kUnbounded) graph.RequireLessEqual(bounds.min, dim, message);
      if (bounds.max != ir::kUnbounded) graph.RequireLessEqual(dim, bounds.max, message);
    }
    return *dims;
  }
  if (tensor->dtype() == DType::kBool) bounds = {0, 1};
  ir::Node node{.op = "read", .attributes = {{"message", message}}, .operands = {tensor}};
  for (int64_t i = 0; i < *count; ++i) Define(graph, node, what, bounds, typical);
  return graph.AddNode(std::move(node), {})->defines;
}

Region::Region(const ir::Graph& parent, const std::string& role)
    : place_(NextPlace(parent) + "."), graph_(std::make_shared<ir::Graph>(place_ + role)) {
  graph_->SetSources(parent.sources());
}

Value* Region::Capture(Value* outer) {
  Value*& inner = inner_[outer];
  if (inner != nullptr) return inner;
  if (outer->constant) return inner = graph_->AddConstant(outer->constant, outer->name);
  if (outer->elements) return inner = graph_->AddElements(outer->type, *outer->elements);
  captured_.push_back(outer);
  return inner = graph_->AddInput(outer->name, outer->type);
}

bool Region::IsLocal(const Dim& dim) const {
  bool found = false;
  ir::ForEachLeaf(dim,
                  [&](const Dim& leaf) { found |= absl::StrContains(leaf.atom()->name, place_); });
  return found;
}

void Region::AttachTo(ir::Node& node) const {
  node.regions.push_back(graph_);
  node.operands.insert(node.operands.end(), captured_.begin(), captured_.end());
}

std::vector<Value*> If(ir::Graph& graph, const Dim& condition, const Branch& then_branch,
                       const Branch& else_branch) {
  Region then_region(graph, "then");
  Region else_region(graph, "else");
  const Yield firsts = {then_branch(then_region)};
  const Yield seconds = {else_branch(else_region)};
  return If(graph, condition, then_region, firsts, else_region, seconds).values;
}

Yield If(ir::Graph& graph, const Dim& condition, const Region& then_region, const Yield& firsts,
         const Region& else_region, const Yield& seconds) {
  if (firsts.values.size() != seconds.values.size()) {
    throw ir::GraphError(absl::StrCat("one branch gives ", firsts.values.size(),
                                      " values, but the other gives ", seconds.values.size()));
  }

  ir::Node node{.op = "if"};
  ir::Shape then_values;
  ir::Shape else_values;
  const auto either = [&](ir::Shape shape, const ir::Shape& other) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == other.at(axis)) continue;
      const Dim a = then_values.emplace_back(shape[axis]);
      const Dim b = else_values.emplace_back(other[axis]);
      const ir::Bounds bounds = {std::max<int64_t>(ir::BoundsOf(ir::Min(a, b)).min, 0),
                                 ir::BoundsOf(ir::Max(a, b)).max};
      shape[axis] = Define(graph, node, "size", bounds, ir::Typical(ir::Max(a, b)));
    }
    return shape;
  };
  std::vector<ir::TensorType> types;
  for (size_t i = 0; i < firsts.values.size(); ++i) {
    const Value& first = *firsts.values[i];
    CheckAlike(first, *seconds.values[i], absl::StrCat("the branches' result ", i));
    types.push_back({first.dtype(), either(first.shape(), seconds.values[i]->shape())});
  }
  const ir::Shape padding = either(firsts.padding, seconds.padding);
  AddOutputs(then_region.graph(), firsts.values);
  AddOutputs(else_region.graph(), seconds.values);
  then_region.AttachTo(node);
  else_region.AttachTo(node);
  node.attributes = {
      {"condition", ir::Shape{condition}}, {"then", then_values}, {"else", else_values}};
  if (!padding.empty()) node.attributes["padding"] = padding;
  return {graph.AddNode(std::move(node), types)->results, padding};
}

Dim PaddingOf(const Value& output) {
  const ir::Node* node = output.producer;
  if (node == nullptr || node->op != "if" || !node->attributes.contains("padding")) return 0;
  return node->attribute<ir::Shape>("padding").at(std::ranges::find(node->results, &output) -
                                                  node->results.begin());
}

std::vector<Value*> Loop(ir::Graph& graph, const Dim& limit, const std::vector<Value*>& initial,
                         const Body& body) {
  LoopBuilder::Axes varying;
  while (true) {
    LoopBuilder builder(graph, limit, initial);
    if (builder.BuildBody(body, varying)) return std::move(builder).Finish();
  }
}

}  // namespace hvm::ops
