#include "tests/compiler/passes/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"

namespace hvm::test {
namespace {

using ir::ConstantPtr;
using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using Operands = std::vector<ir::Operand>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

ir::TensorType Sized(ir::TensorType type, const Sizes& sizes) {
  for (const auto& [symbol, size] : sizes) {
    for (Dim& dim : type.shape) dim = Substitute(dim, {symbol}, {size});
  }
  return type;
}

ConstantPtr Compute(const ir::TensorType& type, const Constants& tensors,
                    const ir::Definition& definition) {
  Operands operands;
  for (const ConstantPtr& tensor : tensors) {
    operands.push_back({static_cast<int>(operands.size()), tensor->type().dtype});
  }
  const Position at = ir::NewPosition(type.shape);
  const ConstantPtr pending = ir::Evaluate(type, {at, definition(operands, at)}, tensors);
  return std::make_shared<ir::Constant>(type, pending->Read());
}

Position With(Position position, int axis, const Dim& index) {
  position[axis < 0 ? axis + position.size() : axis] = index;
  return position;
}

ConstantPtr ByDefinition(const ir::Node& node, const Sizes& sizes, const Constants& tensors) {
  return Compute(Sized(node.result()->type, sizes), tensors, [&](const Operands&, Position at) {
    Position leaves = node.compute->axes;
    for (const auto& [symbol, size] : sizes) {
      leaves.push_back(symbol);
      at.emplace_back(size);
    }
    return Substitute(node.compute->body, leaves, at);
  });
}

// `formula` of each element of x and of the reduction of `term` along its row, in f64.
ConstantPtr WithRow(const ConstantPtr& x, Fn combine, const std::function<Expr(Expr)>& term,
                    const std::function<Expr(Expr element, Expr row)>& formula) {
  const ir::Shape& shape = x->type().shape;
  const auto reduce = [&](const Operands& in, const Position& at) {
    return Reduce(combine, shape.back(),
                  [&](const Dim& i) { return term(Cast(in[0](With(at, -1, i)), DType::kF64)); });
  };
  const ConstantPtr rows = Compute({DType::kF64, With(shape, -1, 1)}, {x}, reduce);
  return Compute({DType::kF64, shape}, {x, rows}, [&](const Operands& in, const Position& at) {
    return formula(Cast(in[0](at), DType::kF64), in[1](With(at, -1, 0)));
  });
}

Expr Real(double value) { return ir::Float(value, DType::kF64); }
Expr Exp(const Expr& x) { return Call(Fn::kExp, {x}); }

ConstantPtr LogSoftmax(const ConstantPtr& x) {
  return WithRow(WithRow(x, Fn::kMax, std::identity(), std::minus()), Fn::kAdd, Exp,
                 [](const Expr& y, const Expr& sum) { return y - Call(Fn::kLog, {sum}); });
}

ConstantPtr Normalize(ConstantPtr x, double epsilon, bool center) {
  const Expr count = Real(static_cast<double>(x->type().shape.back().offset()));
  if (center) {
    x = WithRow(x, Fn::kAdd, std::identity(),
                [&](const Expr& y, const Expr& sum) { return y - sum / count; });
  }
  const auto square = [](const Expr& y) { return y * y; };
  return WithRow(x, Fn::kAdd, square, [&](const Expr& y, const Expr& sum) {
    return y / Call(Fn::kSqrt, {sum / count + Real(epsilon)});
  });
}

ConstantPtr GroupNormalize(const ir::Node& node, const ConstantPtr& x) {
  const ir::Shape& shape = x->type().shape;
  const int64_t width = node.attribute<int64_t>("width");
  const ir::TensorType rows = {DType::kF64, {shape[0], shape[2] / width, shape[1] * width}};
  const ConstantPtr grouped = Compute(rows, {x}, [&](const Operands& in, const Position& at) {
    return Cast(in[0]({at[0], at[2] / width, at[1] * width + at[2] % width}), DType::kF64);
  });
  const ConstantPtr y = Normalize(grouped, node.attribute<double>("epsilon"), /*center=*/true);
  return Compute(x->type(), {y}, [&](const Operands& in, const Position& at) {
    return in[0]({at[0], at[2] / width, at[1] * width + at[2] % width});
  });
}

ConstantPtr Attention(const ir::Node& node, const Constants& tensors) {
  const ir::Shape& q = tensors[0]->type().shape;
  const ir::Shape& v = tensors[2]->type().shape;
  const auto score = [&](const Operands& in, const Position& at) {
    Expr result = Reduce(Fn::kAdd, q[3], [&](const Dim& d) {
      return in[0](With(at, 3, d)) * in[1]({at[0], at[1], at[3], d});
    });
    result = result * ir::Float(node.attribute<double>("scale"));
    if (in.size() > 3) result = result + in[3](at);
    if (node.attribute<int64_t>("causal") == 0) return result;
    return Select(LessEqual(Index(at[3]), Index(at[2] + v[2] - q[2])), result,
                  ir::Float(-kInfinity));
  };
  const ConstantPtr logs = LogSoftmax(Compute({DType::kF32, With(q, 3, v[2])}, tensors, score));
  const auto weigh = [&](const Operands& in, const Position& at) {
    return Reduce(Fn::kAdd, v[2], [&](const Dim& key) {
      const Expr weight = Exp(in[0](With(at, 3, key)));
      return Select(Equal(weight, weight), weight, Real(0)) *
             Cast(in[1](With(at, 2, key)), DType::kF64);
    });
  };
  return Compute({node.result()->dtype(), With(q, 3, v[3])}, {logs, tensors[2]}, weigh);
}

ConstantPtr Run(const ir::Node& node, const Sizes& sizes, const Constants& tensors) {
  if (node.compute) return ByDefinition(node, sizes, tensors);
  if (node.op == "attention") return Attention(node, tensors);
  if (node.op == "group_normalize") return GroupNormalize(node, tensors[0]);
  if (node.op != "normalize" && node.op != "softmax" && node.op != "log_softmax") {
    throw ir::GraphError("the reference cannot run " + node.op);
  }
  const ConstantPtr wide = node.op == "normalize"
                               ? Normalize(tensors[0], node.attribute<double>("epsilon"),
                                           node.attribute<int64_t>("center") != 0)
                               : LogSoftmax(tensors[0]);
  return Compute(tensors[0]->type(), {wide}, [&](const Operands& in, const Position& at) {
    return node.op == "softmax" ? Exp(in[0](at)) : in[0](at);
  });
}

std::vector<double> Numbers(const ir::Constant& tensor) {
  std::vector<double> numbers;
  for (const Expr& element : tensor.Elements()) numbers.push_back(AsNumber(element).value());
  return numbers;
}

}  // namespace

ConstantPtr RandomTensor(const ir::TensorType& type, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Expr> elements(ElementCount(type.shape).offset());
  for (Expr& element : elements) {
    const auto bits = static_cast<int64_t>(random() >> 8);
    element = IsFloat(type.dtype) ? ir::Float(static_cast<double>(bits % 129 - 64) / 64)
                                  : ir::Integer(bits % 4);
  }
  return MakeConstant(type, elements);
}

Constants RandomInputs(const ir::Graph& graph, const Sizes& sizes, uint32_t seed) {
  Constants inputs;
  for (const ir::Value* input : graph.inputs()) {
    inputs.push_back(RandomTensor(Sized(input->type, sizes), seed++));
  }
  return inputs;
}

Constants RunReference(const ir::Graph& graph, const Sizes& sizes, const Constants& inputs) {
  std::map<const ir::Value*, ConstantPtr> values;
  const auto value_of = [&](const ir::Value* value) {
    return value->constant ? value->constant : values.at(value);
  };
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs().at(i)] = inputs[i];
  for (const auto& node : graph.nodes()) {
    Constants operands;
    for (const ir::Value* operand : node->operands) operands.push_back(value_of(operand));
    values[node->result()] = Run(*node, sizes, operands);
  }
  Constants outputs;
  for (const ir::Output& output : graph.outputs()) outputs.push_back(value_of(output.value));
  return outputs;
}

std::string FindDifference(const Constants& actual, const Constants& expected, double tolerance) {
  for (size_t output = 0; output < expected.size(); ++output) {
    const ir::TensorType& type = expected[output]->type();
    if (actual.at(output)->type() != type) {
      return absl::StrCat("output ", output, " is ", ToString(actual[output]->type()),
                          ", expected ", ToString(type));
    }
    const std::vector<double> found = Numbers(*actual[output]);
    const std::vector<double> wanted = Numbers(*expected[output]);
    double magnitude = 1;
    for (const double x : wanted) {
      if (std::isfinite(x)) magnitude = std::max(magnitude, std::abs(x));
    }
    const double allowed = IsFloat(type.dtype) ? tolerance * magnitude : 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (found[i] == wanted[i] || std::abs(found[i] - wanted[i]) <= allowed) continue;
      if (std::isnan(found[i]) && std::isnan(wanted[i])) continue;
      return absl::StrCat("element ", i, " of output ", output, " is ", found[i], ", expected ",
                          wanted[i]);
    }
  }
  return "";
}

}  // namespace hvm::test
