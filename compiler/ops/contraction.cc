#include "compiler/ops/contraction.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/broadcast.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Position;
using ir::Shape;
using ir::Value;

// A tensor with a label for each axis. Those under an ellipsis are numbered from its end.
struct Labelled {
  Value* value;
  std::string labels;
};
using Sizes = std::map<char, Dim>;

bool Has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

std::string Filter(std::string labels, const std::string& others, bool shared) {
  std::erase_if(labels, [&](char label) { return Has(others, label) != shared; });
  return labels;
}
std::string Among(const std::string& a, const std::string& b) { return Filter(a, b, true); }
std::string Without(const std::string& a, const std::string& b) { return Filter(a, b, false); }

std::string DistinctLabels(const std::string& labels) {
  std::string distinct;
  for (const char label : labels) {
    if (!Has(distinct, label)) distinct += label;
  }
  return distinct;
}

std::string ExpandEllipsis(std::string term, int64_t axes) {
  std::string numbered;
  for (int64_t axis = axes; axis > 0; --axis) numbered += static_cast<char>(axis);
  const size_t start = term.find("...");
  return start == std::string::npos ? term : term.replace(start, 3, numbered);
}

Shape ShapeOf(const std::string& labels, const Sizes& sizes) {
  Shape shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

// Broadcast to the labels' sizes, and along the diagonal where a label is repeated.
Labelled Conform(const Labelled& x, const Sizes& sizes) {
  Value* full = Expand(x.value, ShapeOf(x.labels, sizes));
  const std::string distinct = DistinctLabels(x.labels);
  if (distinct == x.labels) return {full, distinct};
  const auto source = [&](const Position& at) {
    Position position;
    for (const char label : x.labels) position.push_back(at[distinct.find(label)]);
    return position;
  };
  return {View("diagonal", full, ShapeOf(distinct, sizes), source), distinct};
}

// With exactly the axes `labels`, in that order. The others are summed over.
Value* Arrange(const Labelled& x, const std::string& labels) {
  std::vector<int64_t> summed;
  for (const char label : Without(x.labels, labels)) summed.push_back(x.labels.find(label));
  const std::string left = Among(x.labels, labels);
  std::vector<int64_t> perm;
  for (const char label : labels) perm.push_back(left.find(label));
  return Transpose(Reduce(ir::Fn::kAdd, x.value, summed, /*keep=*/false), perm);
}

Labelled Contract(const Labelled& a, const Labelled& b, const std::string& needed,
                  const Sizes& sizes) {
  const std::string batch = Among(Among(a.labels, b.labels), needed);
  const std::string depth = Without(Among(a.labels, b.labels), needed);
  const std::string rows = Among(Without(a.labels, b.labels), needed);
  const std::string columns = Among(Without(b.labels, a.labels), needed);
  const auto matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    const Shape matrix = {ir::ElementCount(ShapeOf(down, sizes)),
                          ir::ElementCount(ShapeOf(across, sizes))};
    return Reshape(Arrange(x, batch + down + across), Join(ShapeOf(batch, sizes), matrix));
  };
  Value* left = matrices(a, rows, depth);
  Value* right = matrices(b, depth, columns);
  const std::string labels = batch + rows + columns;
  return {Reshape(depth.empty() ? Mul(left, right) : Matmul(left, right), ShapeOf(labels, sizes)),
          labels};
}

// The ellipsis, then the letters that appear once, in alphabetical order.
std::string ImplicitOutput(const std::string& inputs) {
  std::string output;
  for (const char label : inputs) {
    if (std::isalpha(label) && std::ranges::count(inputs, label) == 1) output += label;
  }
  std::ranges::sort(output);
  return "..." + output;
}

}  // namespace

Value* BroadcastMatmul(Value* a, Value* b) {
  if (a->rank() == 0 || b->rank() == 0) throw ir::GraphError("a scalar is not a matrix");
  if (b->rank() == 1) return Squeeze(BroadcastMatmul(a, Unsqueeze(b, {1})), {-1});
  if (a->rank() == 1) return Squeeze(BroadcastMatmul(Unsqueeze(a, {0}), b), {-2});
  const Shape batch = BroadcastShapes(*a->graph, Part(a->shape(), 0, -2), Part(b->shape(), 0, -2));
  const auto batched = [&](Value* x) { return Expand(x, Join(batch, Part(x->shape(), -2))); };
  // A batch of one stays a batch, so that attention with a single head is still recognised.
  const bool lone_head = b->rank() > 2 && !b->constant && ir::ElementCount(batch) == 1;
  const bool shared = !lone_head && ir::ElementCount(Part(b->shape(), 0, -2)) == 1;
  Value* left = batched(a);
  return Matmul(left, shared ? Reshape(b, Part(b->shape(), -2)) : batched(b));
}

Value* Einsum(const std::string& equation, const std::vector<Value*>& operands) {
  const auto misfit = [&] {
    return ir::GraphError(absl::StrCat("the equation '", equation, "' does not fit the operands"));
  };
  std::string text = equation;
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) throw misfit();

  std::vector<Labelled> terms;
  Sizes sizes;
  int64_t ellipsis_axes = 0;
  std::istringstream stream(inputs);
  for (Value* operand : operands) {
    std::string term;
    std::getline(stream, term, ',');
    const int64_t unnamed = operand->rank() - std::ssize(Without(term, "."));
    const std::string labels = ExpandEllipsis(term, unnamed);
    if (labels.size() != operand->rank() || Has(labels, '.')) throw misfit();
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    for (int axis = 0; axis < operand->rank(); ++axis) {
      Dim& size = sizes.emplace(labels[axis], 1).first->second;
      size = BroadcastShapes(*operand->graph, {size}, {operand->dim(axis)}).front();
    }
    terms.push_back({operand, labels});
  }
  const std::string output = ExpandEllipsis(
      arrow == std::string::npos ? ImplicitOutput(inputs) : text.substr(arrow + 2), ellipsis_axes);
  const auto is_known = [&](char label) { return sizes.contains(label); };
  if (DistinctLabels(output) != output || !std::ranges::all_of(output, is_known)) throw misfit();

  Labelled result = Conform(terms.front(), sizes);
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = Contract(result, Conform(terms[i], sizes), needed, sizes);
  }
  return Arrange(result, output);
}

}  // namespace hvm::ops
