#include "compiler/ops/selection.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/control.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Value;

constexpr int64_t kMostSearched = std::numeric_limits<int32_t>::max();

// For each i below `count`, how many of the ascending `totals` are at most i: a binary search, with
// a step for each bit of their number.
Value* Ranks(Value* totals, const Dim& count) {
  const Dim& size = totals->dim(0);
  totals->graph->RequireLessEqual(size, kMostSearched, "too many elements to select from");
  const auto most = static_cast<uint64_t>(std::min(ir::BoundsOf(size).max, kMostSearched));
  const auto rank = [&](const auto& in, const Position& at) {
    Expr found = ir::Index(0);
    for (auto step = static_cast<int64_t>(std::bit_floor(most)); step > 0; step /= 2) {
      // Past the end this reads the last total, which is `count`, and so takes no step.
      const Expr total = ir::Bind(found + ir::Index(step - 1), size, "",
                                  [&](const Dim& index) { return in[0]({index}); });
      found = ir::Select(ir::LessEqual(total, ir::Index(at[0])), found + ir::Index(step), found);
    }
    return found;
  };
  return Copy(totals->graph->Define("search", {totals}, {DType::kI64, {count}}, rank));
}

struct Interval {
  Expr low, high;
};
using Box = std::array<Interval, 2>;

Box LoadBox(const ir::Operand& boxes, const Dim& image, const Dim& box, bool centered) {
  const auto along = [&](int axis) -> Interval {
    const Expr a = boxes({image, box, axis});
    const Expr b = boxes({image, box, axis + 2});
    if (centered) return {a - b * ir::Float(0.5), a + b * ir::Float(0.5)};
    return {ir::Call(Fn::kMin, {a, b}), ir::Call(Fn::kMax, {a, b})};
  };
  return {along(0), along(1)};
}

Expr Area(const Box& box) {
  const auto length = [](const Interval& side) {
    return ir::Call(Fn::kMax, {side.high - side.low, ir::Float(0)});
  };
  return length(box[0]) * length(box[1]);
}

// NaN, which exceeds no threshold, if both are empty.
Expr IntersectionOverUnion(const Box& a, const Box& b) {
  Box both;
  for (size_t axis = 0; axis < both.size(); ++axis) {
    both[axis] = {ir::Call(Fn::kMax, {a[axis].low, b[axis].low}),
                  ir::Call(Fn::kMin, {a[axis].high, b[axis].high})};
  }
  return Area(both) / (Area(a) + Area(b) - Area(both));
}

// Every image and class takes its best remaining box at once. Stacks their indices, or -1.
Iteration TakeBest(const Suppression& problem, Region& region, Value* remaining) {
  Value* scores = region.Capture(problem.scores);
  Value* contest =
      Where(remaining, Max(scores, ScalarLike(scores, std::numeric_limits<float>::lowest())),
            ScalarLike(scores, -std::numeric_limits<double>::infinity()));
  Value* best = ArgReduce(Fn::kMax, contest, 2, /*keep=*/true, /*last=*/false);

  const auto survives = [&](const auto& in, const Position& at) {
    return ir::Bind(in[1]({at[0], at[1], 0}), remaining->dim(2), "", [&](const Dim& taken) {
      const Expr overlap = IntersectionOverUnion(LoadBox(in[2], at[0], taken, problem.centered),
                                                 LoadBox(in[2], at[0], at[2], problem.centered));
      return in[0](at) & !ir::Equal(ir::Index(taken), ir::Index(at[2])) &
             !ir::Less(in[3]({}), overlap);
    });
  };
  Value* survivors = region.graph().Define(
      "suppress", {remaining, best, region.Capture(problem.boxes), region.Capture(problem.overlap)},
      remaining->type, survives);
  Value* taken = Where(GatherElements(remaining, best, 2), best, ScalarLike(best, -1));
  Value* any = Reduce(Fn::kMax, Cast(survivors, DType::kI32), {0, 1, 2}, /*keep=*/false);
  return {.carried = {survivors},
          .stacked = {Squeeze(taken, {2})},
          .proceed = Read(Cast(any, DType::kBool), "remaining").front()};
}

}  // namespace

Value* NonZero(Value* x) {
  const Dim size = ir::ElementCount(x->shape());
  Value* flags = Copy(Cast(Cast(Reshape(x, {size}), DType::kBool), DType::kI64));
  const Dim count = Read(Reduce(Fn::kAdd, flags, {0}, /*keep=*/false), "count",
                         {0, ir::BoundsOf(size).max}, ir::Typical(size))
                        .front();
  Value* indices = Ranks(CumSum(flags, 0, /*exclusive=*/false, /*reverse=*/false), count);

  const auto coordinate = [&](const auto& in, const Position& at) {
    return ir::Bind(in[0]({at[1]}), size, "", [&](const Dim& index) {
      const Position position = ir::Unflatten(index, x->shape());
      Expr chosen = ir::Index(0);
      for (int axis = 0; axis < x->rank(); ++axis) {
        chosen = ir::Select(ir::Equal(ir::Index(at[0]), ir::Index(axis)), ir::Index(position[axis]),
                            chosen);
      }
      return chosen;
    });
  };
  return x->graph->Define("coordinates", {indices}, {DType::kI64, {x->rank(), count}}, coordinate);
}

Value* NonMaxSuppression(const Suppression& problem) {
  ir::Graph& graph = *problem.boxes->graph;
  const std::string message =
      absl::StrCat("the boxes ", ir::ToString(problem.boxes->shape()), " and the scores ",
                   ir::ToString(problem.scores->shape()), " must be [I, B, 4] and [I, C, B]");
  if (problem.boxes->rank() != 3 || problem.scores->rank() != 3) throw ir::GraphError(message);
  graph.RequireEqual(problem.boxes->dim(0), problem.scores->dim(0), message);
  graph.RequireEqual(problem.boxes->dim(1), problem.scores->dim(2), message);
  graph.RequireEqual(problem.boxes->dim(2), 4, message);

  Suppression plain = problem;
  plain.boxes = Cast(problem.boxes, DType::kF32);
  plain.scores = Cast(problem.scores, DType::kF32);
  plain.overlap = Cast(Reshape(problem.overlap, {}), DType::kF32);
  Value* candidates = problem.least_score == nullptr
                          ? Not(IsNan(plain.scores))
                          : Less(Cast(Reshape(problem.least_score, {}), DType::kF32), plain.scores);
  const Body body = [&](Region& region, const Dim& /*index*/, const std::vector<Value*>& carried) {
    return TakeBest(plain, region, carried.front());
  };
  const Dim rounds = ir::Min(problem.most, problem.boxes->dim(1));
  Value* taken = MoveAxis(Loop(graph, rounds, {candidates}, body).back(), 0, 2);

  Value* places = SwapAxes(NonZero(LessEqual(ScalarLike(taken, 0), taken)), 0, 1);
  return Concat({Slice(places, 1, 0, 2), Unsqueeze(GatherNd(taken, places, 0), {1})}, 1);
}

}  // namespace hvm::ops
