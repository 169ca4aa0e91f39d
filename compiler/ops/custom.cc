#include "compiler/ops/custom.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/traits.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

// Matches a call's inputs with their declarations.
class ShapeRule {
 public:
  ShapeRule(const CustomOperator& op, ir::Graph& graph) : op_(op), graph_(graph) {}

  // Gives `x` at its declared rank.
  ir::Value* Admit(const CustomOperator::Tensor& declared, ir::Value* x) {
    const bool is_float = ir::ComputeType(x->dtype()) == DType::kF32;
    const int extra = x->rank() - static_cast<int>(declared.shape.size());
    complaints_.push_back(absl::StrCat("'", declared.name, "' is ", ir::ToString(x->type), ", but ",
                                       op_.file, " declares ", declared.text));
    if ((declared.dtype ? x->dtype() != declared.dtype : !is_float) ||
        (declared.merged ? extra < -1 : extra != 0)) {
      throw ir::GraphError(complaints_.back());
    }
    if (!declared.dtype && !float_type_) float_type_ = x->dtype();
    if (!declared.merged) return x;

    ir::Shape shape = x->shape();
    const auto first = shape.begin() + *declared.merged;
    const ir::Shape axes(first, first + extra + 1);
    RequireSame(axes, declared.shape[*declared.merged].text);
    shape.insert(shape.erase(first, first + extra + 1), ir::ElementCount(axes));
    return Reshape(x, shape);
  }

  void Guard(const ir::Node& node, const NamedSizes& sizes) const {
    for (size_t i = 0; i < op_.inputs.size(); ++i) {
      const std::vector<SizeFormula>& shape = op_.inputs[i].shape;
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        graph_.RequireEqual(node.operands[i]->dim(axis), shape[axis].evaluate(sizes),
                            absl::StrCat(complaints_[i], ", with another ", shape[axis].text));
      }
    }
    for (const auto& [a, relation, b, slack, text, is_tuned] : op_.requirements) {
      if (is_tuned) continue;
      const std::string message = absl::StrCat(a.place, " requires ", text);
      if (relation == ir::Guard::Relation::kEqual) {
        graph_.RequireEqual(a.evaluate(sizes), b.evaluate(sizes), message);
      } else {
        graph_.RequireLessEqual(a.evaluate(sizes), b.evaluate(sizes) + slack, message);
      }
    }
  }

  ir::TensorType TypeOf(const CustomOperator::Tensor& output, const NamedSizes& sizes) const {
    ir::TensorType type{output.dtype.value_or(float_type_.value_or(DType::kF32))};
    for (const SizeFormula& size : output.shape) {
      graph_.RequireLessEqual(0, type.shape.emplace_back(size.evaluate(sizes)),
                              absl::StrCat(size.place, ": ", size.text, " is negative"));
    }
    return type;
  }

  // Gives `y` its merged axes back.
  ir::Value* Restore(const CustomOperator::Tensor& output, ir::Value* y) const {
    if (!output.merged) return y;
    const ir::Shape& axes = merged_.at(output.shape[*output.merged].text);
    ir::Shape shape = y->shape();
    shape.insert(shape.erase(shape.begin() + *output.merged), axes.begin(), axes.end());
    return Reshape(y, shape);
  }

 private:
  void RequireSame(const ir::Shape& axes, const std::string& name) {
    const ir::Shape& first = merged_.try_emplace(name, axes).first->second;
    const std::string message =
        absl::StrCat(complaints_.back(), ", where ", name, "... is ", ir::ToString(first));
    if (first.size() != axes.size()) throw ir::GraphError(message);
    for (size_t i = 0; i < axes.size(); ++i) graph_.RequireEqual(axes[i], first[i], message);
  }

  const CustomOperator& op_;
  ir::Graph& graph_;
  std::vector<std::string> complaints_;  // For each input, should it not fit.
  std::map<std::string, ir::Shape> merged_;
  std::optional<DType> float_type_;
};

}  // namespace

std::vector<ir::Value*> Custom(const CustomOperator& op, std::vector<ir::Value*> inputs,
                               ir::Attributes attributes) {
  if (inputs.size() != op.inputs.size()) {
    throw ir::GraphError(absl::StrCat("it has ", inputs.size(), " inputs, but ", op.file,
                                      " declares ", op.inputs.size()));
  }
  ir::Graph& graph = *inputs.front()->graph;
  ShapeRule rule(op, graph);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = rule.Admit(op.inputs[i], inputs[i]);

  attributes.insert({{kCustomFile, op.file}, {ir::kCustomSource, op.source}});
  ir::Node node{.op = op.name, .attributes = std::move(attributes), .operands = std::move(inputs)};
  const NamedSizes sizes = SizesIn(op, node);
  rule.Guard(node, sizes);
  std::vector<ir::TensorType> types;
  for (const auto& output : op.outputs) types.push_back(rule.TypeOf(output, sizes));

  std::vector<ir::Value*> results = graph.AddNode(std::move(node), types)->results;
  for (size_t i = 0; i < results.size(); ++i) results[i] = rule.Restore(op.outputs[i], results[i]);
  return results;
}

CustomOperator OperatorOf(const ir::Node& node) {
  return ParseCustomOperator(node.attribute<std::string>(kCustomFile),
                             node.attribute<std::string>(ir::kCustomSource));
}

NamedSizes SizesIn(const CustomOperator& op, const ir::Node& node) {
  NamedSizes sizes;
  for (const CustomOperator::Attribute& attribute : op.attributes) {
    if (!attribute.is_float) sizes[attribute.name] = node.attribute<int64_t>(attribute.name);
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const std::vector<SizeFormula>& shape = op.inputs[i].shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (!shape[axis].is_name()) continue;
      // Of sizes that are guarded to be equal, a constant tells the kernel the most.
      const ir::Dim& size = node.operands[i]->dim(axis);
      ir::Dim& known = sizes.try_emplace(shape[axis].text, size).first->second;
      if (size.constant() && !known.constant()) known = size;
    }
  }
  return sizes;
}

}  // namespace hvm::ops
