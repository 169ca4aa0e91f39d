#include "compiler/ir/graph.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/fold.h"
#include "compiler/ir/limits.h"
#include "compiler/ir/state.h"
#include "compiler/ir/traits.h"

namespace hvm::ir {
namespace {

// Whether any shape or guard may mention a symbol that `node` defines. A loop's are known outside
// it only from the shapes of its results.
bool GivesSymbols(const Node& node) {
  if (node.defines.empty()) return false;
  if (TraitsOf(node).anchor != Anchor::kLoop) return true;
  for (const Value* result : node.results) {
    for (const Dim& dim : result->shape()) {
      const auto is_in_dim = [&](const Dim& symbol) { return Mentions(dim, symbol); };
      if (std::ranges::any_of(node.defines, is_in_dim)) return true;
    }
  }
  return false;
}

void AddGuard(std::vector<Guard>& guards, Guard guard, const std::vector<std::string>& sources) {
  if (!sources.empty() && !guard.message.starts_with("node '")) {
    guard.message = absl::StrCat("node '", sources.front(), "': ", guard.message);
  }
  const bool repeated = std::ranges::any_of(guards, [&](const Guard& other) {
    return other.relation == guard.relation && other.a == guard.a && other.b == guard.b;
  });
  if (!repeated) guards.push_back(std::move(guard));
}

// An empty axis excuses nothing, since strides are products of the others.
void CheckExtent(const Shape& shape) {
  CheckLimit("a tensor", std::ssize(shape), "axes", kMaxRank);
  double elements = 1;
  for (const Dim& size : shape) {
    const int64_t known = size.constant().value_or(1);
    if (known < 0) throw GraphError("a tensor would have a negative size: " + ToString(shape));
    elements *= std::max(static_cast<double>(known), 1.0);
  }
  if (elements <= kMaxTensorElements) return;
  throw GraphError(absl::StrCat("a tensor has the shape ", ToString(shape), ", but the limit is ",
                                kMaxTensorElements, " elements"));
}

// Element `index` of those from `begin` to `end`, by halving.
Expr Pick(const std::vector<Expr>& elements, const Dim& index, int64_t begin, int64_t end) {
  if (end - begin == 1) return elements[begin];
  const int64_t middle = (begin + end) / 2;
  return Select(Less(Index(index), Index(middle)), Pick(elements, index, begin, middle),
                Pick(elements, index, middle, end));
}

}  // namespace

Storage Storage::RowMajor(const TensorType& type) {
  Storage storage{type.dtype, std::vector<int>(type.shape.size())};
  std::iota(storage.order.begin(), storage.order.end(), 0);
  return storage;
}

Value* Graph::NewValue(std::string name, TensorType type) {
  CheckExtent(type.shape);
  Storage storage = Storage::RowMajor(type);
  values_.push_back(
      std::make_unique<Value>(Value{this, std::move(name), std::move(type), std::move(storage)}));
  return values_.back().get();
}

Value* Graph::AddInput(std::string name, TensorType type) {
  return inputs_.emplace_back(NewValue(std::move(name), std::move(type)));
}

Value* Graph::AddConstant(ConstantPtr constant, std::string name) {
  Value* value = NewValue(std::move(name), constant->type());
  value->constant = std::move(constant);
  return value;
}

Value* Graph::AddElements(const TensorType& type, std::vector<Expr> elements) {
  for (Expr& element : elements) element = Cast(element, ComputeType(type.dtype));
  if (std::ranges::all_of(elements, [](const Expr& e) { return AsNumber(e).has_value(); })) {
    return AddConstant(MakeConstant(type, elements));
  }
  const Position at = NewPosition(type.shape);
  const Compute compute{at, Pick(elements, Flatten(at, type.shape), 0, std::ssize(elements))};
  Value* value = AddNode({.op = "literal", .compute = compute}, {type})->result();
  value->elements = std::move(elements);
  return value;
}

void Graph::AddOutput(std::string name, Value* value) {
  outputs_.push_back({std::move(name), value});
}

Value* Graph::Define(std::string op, std::vector<Value*> operands, const TensorType& type,
                     const Definition& definition, Attributes attributes) {
  CheckExtent(type.shape);
  std::vector<Operand> accessors;
  accessors.reserve(operands.size());
  for (const Value* operand : operands) {
    accessors.push_back({static_cast<int>(accessors.size()), operand->dtype()});
  }
  Compute compute{.axes = NewPosition(type.shape)};
  compute.body = Cast(definition(accessors, compute.axes), ComputeType(type.dtype));
  if (Value* folded = Fold(*this, type, compute, operands)) return folded;
  return AddNode({.op = std::move(op),
                  .attributes = std::move(attributes),
                  .operands = std::move(operands),
                  .compute = std::move(compute)},
                 {type})
      ->result();
}

Node* Graph::AddNode(Node node, const std::vector<TensorType>& results) {
  Node* added = nodes_.emplace_back(std::make_unique<Node>(std::move(node))).get();
  if (added->sources.empty()) added->sources = sources_;
  added->results.clear();
  for (const TensorType& type : results) {
    added->results.push_back(NewValue("", type));
    added->results.back()->producer = added;
  }
  return added;
}

void Graph::RequireEqual(const Dim& a, const Dim& b, const std::string& message) {
  if (a == b) return;
  if (ProveLess(a, b) || ProveLess(b, a)) {
    throw GraphError(absl::StrCat(message, ": ", ToString(a), " is not ", ToString(b)));
  }
  AddGuard(guards_, {a, Guard::Relation::kEqual, b, message}, sources_);
}

void Graph::RequireLessEqual(const Dim& a, const Dim& b, const std::string& message) {
  if (ProveLessEqual(a, b)) return;
  if (ProveLess(b, a)) {
    throw GraphError(absl::StrCat(message, ": ", ToString(a), " is more than ", ToString(b)));
  }
  AddGuard(guards_, {a, Guard::Relation::kLessEqual, b, message}, sources_);
}

void Graph::Prune() {
  std::set<const Value*> live;
  for (const Output& output : outputs_) live.insert(output.value);
  const auto is_live = [&](const Value* value) { return live.contains(value); };
  std::set<const Node*> needed;
  for (size_t i = nodes_.size(); i-- > 0;) {
    const Node& node = *nodes_[i];
    if (GivesSymbols(node) || WritesState(node) || std::ranges::any_of(node.results, is_live)) {
      needed.insert(&node);
      live.insert(node.operands.begin(), node.operands.end());
    }
  }
  std::erase_if(values_, [&](const std::unique_ptr<Value>& value) {
    if (value->producer != nullptr) return !needed.contains(value->producer);
    return value->constant != nullptr && !is_live(value.get());
  });
  std::erase_if(nodes_, [&](const auto& node) { return !needed.contains(node.get()); });
}

Users FindUsers(const Graph& graph) {
  Users users;
  for (const std::unique_ptr<Node>& node : graph.nodes()) {
    for (const Value* operand : node->operands) {
      std::vector<Node*>& list = users[operand];
      if (list.empty() || list.back() != node.get()) list.push_back(node.get());
    }
  }
  return users;
}

bool IsOutput(const Value& value) {
  return std::ranges::any_of(value.graph->outputs(),
                             [&](const Output& output) { return output.value == &value; });
}

}  // namespace hvm::ir
