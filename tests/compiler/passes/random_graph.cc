#include "tests/compiler/passes/random_graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"
#include "compiler/ops/window.h"
#include "tests/compiler/passes/reference.h"

namespace hvm::test {
namespace {

using ir::Dim;
using ir::Shape;
using ir::Value;

constexpr int kMaxRank = 5;
constexpr int64_t kMaxTypicalElements = 2048;

class Generator {
 public:
  Generator(ir::Graph& graph, Shape symbols, uint32_t seed)
      : graph_(graph), symbols_(std::move(symbols)), seed_(seed), random_(seed) {}

  void Run() {
    static constexpr std::array kSteps = {
        &Generator::Unary,     &Generator::Binary,  &Generator::Binary,    &Generator::Masked,
        &Generator::Transpose, &Generator::Reshape, &Generator::Slice,     &Generator::Grow,
        &Generator::Gather,    &Generator::Reduce,  &Generator::Project,   &Generator::Multiply,
        &Generator::Softmax,   &Generator::Norm,    &Generator::Attention, &Generator::Slide};
    Shape shape(1 + Below(4));
    for (Dim& dim : shape) dim = Size();
    while (!IsSmall(shape)) shape.erase(shape.begin());
    pool_.push_back(Input(shape));
    for (const size_t count = 4 + Below(6); pool_.size() < count;) {
      Value* x = OneIn(4) ? Pick(pool_) : pool_.back();
      Value* y = (this->*Pick(kSteps))(x->rank() > 0 ? x : ops::Reshape(x, {1}));
      if (y != nullptr && IsSmall(y->shape())) pool_.push_back(y);
    }
    graph_.AddOutput(NewName(), pool_.back());
    while (OneIn(2)) graph_.AddOutput(NewName(), Pick(pool_));
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int odds) { return Below(odds) == 0; }
  template <typename Items>
  typename Items::value_type Pick(const Items& items) {
    return items[Below(items.size())];
  }
  int Axis(const Value* x) { return Below(x->rank()); }
  int64_t Width() { return Pick(std::array{1, 2, 3, 4, 7, 8, 8, 16, 24, 70}); }
  Dim Size() { return OneIn(3) ? Pick(symbols_) : Width(); }
  static bool IsSmall(const Shape& shape) {
    return shape.size() <= kMaxRank && Typical(ElementCount(shape)) <= kMaxTypicalElements;
  }

  std::string NewName() { return absl::StrCat("g", seed_, "_", names_++); }
  Value* Input(const Shape& shape, DType dtype = DType::kF32) {
    return graph_.AddInput(NewName(), {dtype, shape});
  }
  Value* Number(double value) { return ops::Scalar(graph_, value, DType::kF32); }
  // A weight, if it can be one.
  Value* Parameter(const Shape& shape) {
    if (!StaticShape(shape) || OneIn(5)) return Input(shape);
    return graph_.AddConstant(RandomTensor({DType::kF32, shape}, random_()), NewName());
  }
  // Scaled so that a sum over `depth` products stays about as large as its terms.
  Value* Weight(const Shape& shape, const Dim& depth) {
    const double terms = static_cast<double>(std::max<int64_t>(Typical(depth), 1));
    return ops::Mul(Parameter(shape), Number(1 / std::sqrt(terms)));
  }
  Shape Broadcastable(Shape shape) {
    shape.erase(shape.begin(), shape.begin() + (OneIn(2) ? 0 : Below(shape.size())));
    for (Dim& dim : shape) dim = OneIn(3) ? 1 : dim;
    return shape;
  }
  // An earlier value of this shape, or a new one.
  Value* Partner(const Shape& shape) {
    Value* earlier = Pick(pool_);
    return earlier->shape() == shape ? earlier : Parameter(shape);
  }

  Value* Unary(Value* x) {
    if (OneIn(6)) {
      Value* gate = ops::Add(ops::Erf(ops::Div(x, Number(std::sqrt(2)))), Number(1));
      return ops::Mul(ops::Mul(x, gate), Number(0.5));
    }
    return Pick(std::array{ops::Neg, ops::Abs, ops::Relu, ops::Tanh, ops::Sigmoid})(x);
  }

  Value* Binary(Value* x) {
    Value* y = OneIn(2) ? Partner(x->shape()) : Parameter(Broadcastable(x->shape()));
    if (OneIn(2)) std::swap(x, y);
    return Pick(std::array{ops::Add, ops::Sub, ops::Mul, ops::Max, ops::Min})(x, y);
  }

  // By a condition on bytes that wrap round, or on the position.
  Value* Masked(Value* x) {
    const auto integer = [&](int value, DType dtype) { return ops::Scalar(graph_, value, dtype); };
    Value* key = ops::Range(integer(-Below(3), DType::kI64), integer(1, DType::kI64), x->dim(-1));
    if (OneIn(2)) {
      key = ops::Mul(Input(Broadcastable(x->shape()), DType::kI8), integer(100, DType::kI8));
    }
    return ops::Where(ops::Less(key, ops::ScalarLike(key, 0)), Partner(x->shape()), x);
  }

  Value* Transpose(Value* x) {
    const int from = Axis(x);
    return ops::MoveAxis(x, from, Axis(x));
  }

  Value* Reshape(Value* x) {
    Shape shape = x->shape();
    const int axis = Axis(x);
    if (axis > 0 && OneIn(2)) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (OneIn(4)) {
      std::swap(shape[axis], shape.back());
    } else {
      const int parts = ProveMultiple(shape[axis], 2) ? 2 : 1;
      shape[axis] = shape[axis] / parts;
      shape.insert(shape.begin() + axis + Below(2), parts);
    }
    return ops::Reshape(x, shape);
  }

  Value* Slice(Value* x) {
    const int axis = Axis(x);
    const Dim size = x->dim(axis);
    if (OneIn(3)) return ops::Slice(x, axis, size - 1, size, -1);
    if (OneIn(2)) return ops::Slice(x, axis, 0, CeilDiv(size, 2), 2);
    return ops::Slice(x, axis, size / 2, size - size / 2);
  }

  Value* Grow(Value* x) {
    const int axis = Axis(x);
    Shape shape = x->shape();
    if (OneIn(3)) {
      shape.insert(shape.begin() + axis, Size());
      return ops::Expand(ops::Unsqueeze(x, {axis}), shape);
    }
    if (OneIn(2)) {
      if (OneIn(2)) shape[axis] = Size();
      return ops::Concat({Partner(shape), x}, axis);
    }
    Shape before(x->rank(), 0);
    Shape after = before;
    before[axis] = Below(3);
    after[Axis(x)] = 1;
    return ops::Pad(x, before, after, Number(Below(2)));
  }

  Value* Gather(Value* x) {
    const int axis = Axis(x);
    if (!ProveLessEqual(4, x->dim(axis))) return nullptr;
    return ops::Gather(x, Input({Size()}, DType::kI64), axis);
  }

  std::vector<int64_t> Axes(const Value* x) {
    std::vector<int64_t> axes = {Axis(x)};
    while (axes.back() + 1 < x->rank() && OneIn(2)) axes.push_back(axes.back() + 1);
    return axes;
  }

  Value* Reduce(Value* x) {
    const std::vector<int64_t> axes = Axes(x);
    const bool keep = OneIn(2);
    if (OneIn(3)) return ops::Max(ops::Reduce(ir::Fn::kMax, x, axes, keep), Number(-2));
    Value* sum = ops::Reduce(ir::Fn::kAdd, x, axes, keep);
    const int64_t terms = Typical(ElementCount(x->shape())) / Typical(ElementCount(sum->shape()));
    sum = ops::Div(sum, Number(static_cast<double>(terms)));
    return keep && OneIn(2) ? ops::Sub(x, sum) : sum;
  }

  // One linear layer, or two siblings that are split into heads.
  Value* Project(Value* x) {
    if (x->rank() < 2) return nullptr;
    const int64_t width = Width();
    const auto linear = [&] {
      Value* y = ops::Matmul(x, Weight({x->dim(-1), width}, x->dim(-1)));
      if (OneIn(3)) y = ops::Mul(y, Parameter({width}));
      return OneIn(3) ? y : ops::Add(y, Parameter({width}));
    };
    if (OneIn(2)) return linear();
    Value* first = ops::SwapAxes(linear(), 0, -1);
    return ops::Mul(first, ops::SwapAxes(linear(), 0, -1));
  }

  Value* Multiply(Value* x) {
    if (x->rank() < 2) return nullptr;
    Shape shape = x->shape();
    shape[x->rank() - 2] = Size();
    Value* other = Weight(shape, x->dim(-1));
    if (OneIn(2)) std::swap(x, other);
    return ops::Matmul(x, ops::SwapAxes(other, -1, -2));
  }

  Value* Softmax(Value* x) {
    const int axis = OneIn(2) ? -1 : Axis(x);
    Value* y = (OneIn(3) ? ops::LogSoftmax : ops::Softmax)(ops::SwapAxes(x, axis, -1));
    return ops::SwapAxes(y, axis, -1);
  }

  Value* Norm(Value* x) {
    if (OneIn(2)) return ops::Normalize(x, 0.25, OneIn(2));
    const std::vector<int64_t> axes = Axes(x);
    if (OneIn(2)) x = ops::Sub(x, ops::Mean(x, axes, true));
    return ops::Div(x, ops::Sqrt(ops::Add(ops::Mean(ops::Mul(x, x), axes, true), Number(0.25))));
  }

  Value* Attention(Value* q) {
    if (q->rank() < 2) return nullptr;
    Shape shape = q->shape();
    if (OneIn(2)) shape[q->rank() - 2] = Size();
    Value* scores = ops::Matmul(q, ops::SwapAxes(Partner(shape), -1, -2));
    scores = ops::Div(scores, Number(static_cast<double>(Typical(q->dim(-1)))));
    if (OneIn(2)) scores = ops::Add(scores, Parameter(Broadcastable(scores->shape())));
    if (OneIn(3)) {
      scores =
          ops::Where(Input(Broadcastable(scores->shape()), DType::kBool), scores, Number(-1e9));
    }
    if (OneIn(2)) shape.back() = Width();
    return ops::Matmul(ops::Softmax(scores), Partner(shape));
  }

  // A convolution or a pool. The padding keeps the result's sizes positive.
  Value* Slide(Value* x) {
    if (x->rank() < 3 || !x->dim(1).constant()) return nullptr;
    ops::Window window;
    for (int axis = 2; axis < x->rank(); ++axis) {
      const int64_t kernel = window.kernel.emplace_back(1 + Below(3));
      const int64_t span = (kernel - 1) * window.dilations.emplace_back(OneIn(4) ? 2 : 1) + 1;
      const bool fits = ProveLessEqual(span, x->dim(axis));
      window.strides.push_back(OneIn(2) ? 1 : kernel);
      window.pads_before.emplace_back(fits && OneIn(2) ? 0 : span / 2);
      window.pads_after.emplace_back(fits ? 0 : span - span / 2);
    }
    if (OneIn(4)) return ops::Max(ops::MaxPool(x, window), Number(-2));
    const int64_t channels = x->dim(1).offset();
    const int64_t groups = OneIn(4) ? channels : (channels % 2 == 0 && OneIn(2) ? 2 : 1);
    Shape shape = {groups * (groups > 2 ? 1 : Width()), channels / groups};
    shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
    Value* y = ops::Conv(x, Weight(shape, ElementCount(shape) / shape[0]), window, groups);
    Shape per_channel(x->rank() - 1, 1);
    per_channel[0] = shape[0];
    if (OneIn(2)) y = ops::Mul(y, Parameter(per_channel));
    return ops::Add(y, Parameter(per_channel));
  }

  ir::Graph& graph_;
  Shape symbols_;
  uint32_t seed_;
  std::mt19937 random_;
  std::vector<Value*> pool_;
  int names_ = 0;
};

}  // namespace

void AddRandomGraph(ir::Graph& graph, const ir::Shape& symbols, uint32_t seed) {
  Generator(graph, symbols, seed).Run();
}

}  // namespace hvm::test
