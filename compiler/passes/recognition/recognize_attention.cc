#include "compiler/passes/recognition/recognize_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/anchors.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"
#include "compiler/passes/match.h"
#include "compiler/passes/recognition/formulas.h"

namespace hvm::passes {
namespace {

using ir::Dim;
using ir::Node;
using ir::Value;

// The most operators that are looked for between the first matmul and the softmax.
constexpr int kMaxDepth = 10;
// Any ordinary score that is added to this is lost in rounding.
constexpr double kAbsorbing = -1e30;
constexpr double kLowestF16 = -65504;
// Queries that are scaled down by more could lose their digits in f16.
constexpr double kMaxScaleRatio = 256;

// scale * row_scales * product + bias. The two tensors broadcast to the scores, and may be null.
// The bias is f32.
struct Scores {
  const Node* product;
  double scale = 1;
  Value* row_scales = nullptr;  // Such as a learned temperature for each head.
  Value* bias = nullptr;
};

bool IsSmallHead(const Dim& size) {
  return size.constant() && size.offset() > 0 && size.offset() <= ops::kMaxHeadSize;
}

bool IsBatched(const Node& matmul) {
  return matmul.operands[0]->rank() == matmul.operands[1]->rank() && !matmul.operands[1]->constant;
}

bool HaveSameRows(const Value* a, const Value* b) {
  return a->rank() == b->rank() &&
         std::equal(a->shape().begin(), a->shape().end() - 1, b->shape().begin());
}

// The operand of a view that only regroups the axes before the last two, else null.
Value* Regrouped(const Value* value) {
  const Node* reshape = ProducedBy(value, "reshape");
  if (reshape == nullptr || value->rank() < 2 || reshape->operands[0]->rank() < 2) return nullptr;
  Value* x = reshape->operands[0];
  return x->dim(-1) == value->dim(-1) && x->dim(-2) == value->dim(-2) ? x : nullptr;
}

// `value` without the factors that it was multiplied by, before or after any views.
Value* Unscale(Value* value, double& scale) {
  if (const auto scaled = MatchScaled(value)) {
    scale *= scaled->number;
    return Unscale(scaled->operand, scale);
  }
  if (!IsView(value)) return value;
  Value* source = Unscale(value->producer->operands[0], scale);
  return source == value->producer->operands[0] ? value : WithOperand(value, 0, source);
}

// [batch..., rows, columns] as [B, H, rows, columns], with the batch axes of `like`.
Value* WithHeads(Value* x, const Value* like) {
  ir::Shape batch(like->shape().begin(), like->shape().end() - 2);
  const Dim heads = batch.size() > 1 ? batch.back() : 1;
  if (batch.size() > 1) batch.pop_back();
  return ops::Reshape(x, {ElementCount(batch), heads, x->dim(-2), x->dim(-1)});
}

// Matches one attention, back from the matmul of its probabilities and its values.
class Matcher {
 public:
  Matcher(Value* result, Formulas& formulas) : result_(result), formulas_(formulas) {}

  Value* Match() {
    const Node& weighting = *result_->producer;
    Value* v = weighting.operands[1];
    if (ir::ComputeType(v->dtype()) != DType::kF32 || !IsBatched(weighting) ||
        !IsSmallHead(v->dim(-1))) {
      return nullptr;
    }
    const Node* softmax = MatchSoftmax(weighting.operands[0]);
    if (softmax == nullptr) return nullptr;
    Value* logits = softmax->operands[0];
    std::optional<Scores> scores = MatchScores(logits, kMaxDepth, /*last=*/true);
    if (!scores) return nullptr;
    Value* q = Uncast(Unscale(scores->product->operands[0], scores->scale));
    if (scores->row_scales != nullptr) q = ops::Mul(q, ops::Cast(scores->row_scales, q->dtype()));
    Value* k = Uncast(Unscale(scores->product->operands[1], scores->scale));
    if (!std::isfinite(scores->scale) || scores->scale <= 0) return nullptr;

    // A mask may have a symbol of its own for the number of keys. If the values have as many rows
    // as the keys, the guard of their matmul says that the mask did not stretch the scores.
    ir::Shape shape = logits->shape();
    shape.back() = k->dim(-1);
    if (shape != logits->shape() && shape.back() != v->dim(-2)) return nullptr;

    Value* bias = scores->bias != nullptr ? ops::Expand(scores->bias, shape) : nullptr;
    const bool causal = bias != nullptr && IsCausal(bias);
    if (causal || (bias != nullptr && Uniform(bias) == 0.0)) bias = nullptr;
    const bool same_types = q->dtype() == v->dtype() && k->dtype() == v->dtype();
    k = ops::SwapAxes(k, -1, -2);
    for (Value** x : {&q, &k, &v}) {
      *x = WithHeads(same_types ? *x : ops::Cast(*x, DType::kF32), result_);
    }
    if (bias != nullptr) bias = WithHeads(bias, result_);
    Value* attention = ops::Attention(q, k, v, bias, scores->scale, causal);
    return ops::Cast(ops::Reshape(attention, result_->shape()), result_->dtype());
  }

 private:
  std::optional<double> Uniform(const Value* value) {
    const auto formula = formulas_.At(value, ir::NewPosition(value->shape()));
    return formula ? AsNumber(*formula) : std::nullopt;
  }

  // A milder mask, such as -10,000, takes part in the arithmetic as the model spells it.
  bool Hides(double mask) const { return mask <= ops::HidingMask(result_->dtype()); }

  // The operand of a cast between f32 and the result's type, which the kernel makes anyway.
  Value* CastFrom(const Value* value) const {
    const auto fits = [&](const Value* x) {
      return x->dtype() == DType::kF32 || x->dtype() == result_->dtype();
    };
    const Node* cast = ProducedBy(value, "cast");
    return cast != nullptr && fits(value) && fits(cast->operands[0]) ? cast->operands[0] : nullptr;
  }

  Value* Uncast(Value* value) const {
    return value->dtype() != result_->dtype() && CastFrom(value) ? CastFrom(value) : value;
  }

  const Node* MatchSoftmax(const Value* value) {
    if (const Value* x = CastFrom(value)) return MatchSoftmax(x);
    if (const Value* x = Regrouped(value)) return MatchSoftmax(x);
    if (const Node* where = ProducedBy(value, "where")) {
      const Node* is_nan = ProducedBy(where->operands[0], "is_nan");
      const Value* x = where->operands[2];
      const bool clears = is_nan != nullptr && is_nan->operands[0] == x &&
                          x->shape() == value->shape() && Uniform(where->operands[1]) == 0.0;
      return clears ? MatchSoftmax(x) : nullptr;
    }
    return value->rank() >= 2 ? ProducedBy(value, "softmax") : nullptr;
  }

  // `last` says that no arithmetic lies between `value` and the softmax.
  std::optional<Scores> MatchScores(Value* value, int depth, bool last) {
    const Node* node = value->producer;
    if (node == nullptr || depth == 0) return std::nullopt;
    const auto inner = [&](Value* x) {
      return HaveSameRows(x, value) ? MatchScores(x, depth - 1, false) : std::nullopt;
    };
    if (node->op == "matmul") {
      if (!IsBatched(*node) || !IsSmallHead(node->operands[0]->dim(-1))) return std::nullopt;
      return Scores{node};
    }
    if (Value* x = CastFrom(value)) return MatchScores(x, depth - 1, last);
    if (Value* x = Regrouped(value)) {
      std::optional<Scores> scores = MatchScores(x, depth - 1, last);
      if (scores && scores->bias != nullptr) {
        scores->bias = ops::Reshape(ops::Expand(scores->bias, x->shape()), value->shape());
      }
      return scores;
    }
    if (const auto scaled = MatchScaled(value)) {
      std::optional<Scores> scores = inner(scaled->operand);
      if (!scores) return std::nullopt;
      scores->scale *= scaled->number;
      if (Value* bias = scores->bias) {
        scores->bias = ops::Mul(bias, ops::ScalarLike(bias, scaled->number));
      }
      return scores;
    }
    for (int side = 0; side < 2; ++side) {
      if (node->op == "add") {
        if (std::optional<Scores> scores = inner(node->operands[side])) {
          Value* term = ops::Cast(node->operands[1 - side], DType::kF32);
          scores->bias = scores->bias != nullptr ? ops::Add(scores->bias, term) : term;
          return scores;
        }
      } else if (node->op == "mul" || (node->op == "div" && side == 0)) {
        if (const auto scores = inner(node->operands[side]))
          return WithRowScales(*scores, *node, side);
      } else if (node->op == "where") {
        if (const auto scores = inner(node->operands[1 + side])) {
          return WithFill(*scores, *node, /*kept=*/1 + side, last);
        }
      }
    }
    return std::nullopt;
  }

  // A factor that is the same along each row of the product can go to the queries. They may be in
  // f16, so they take only its ratio to the largest, which cannot make them overflow.
  static std::optional<Scores> WithRowScales(Scores scores, const Node& node, int scaled) {
    Value* factor = node.operands[1 - scaled];
    if (scores.bias != nullptr || scores.row_scales != nullptr || !factor->constant ||
        (factor->rank() > 0 && factor->dim(-1) != 1) ||
        node.result()->shape() != scores.product->result()->shape()) {
      return std::nullopt;
    }
    factor = ops::Cast(factor, DType::kF32);
    if (node.op == "div") factor = ops::Div(ops::ScalarLike(factor, 1), factor);
    std::vector<double> sizes;
    for (const ir::Expr& element : ForceFold(factor)->constant->Elements()) {
      sizes.push_back(std::abs(element->real));
      if (!std::isnormal(sizes.back())) return std::nullopt;
    }
    if (sizes.empty()) return std::nullopt;
    const auto [least, most] = std::ranges::minmax(sizes);
    if (most > kMaxScaleRatio * least) return std::nullopt;
    scores.scale *= most;
    scores.row_scales = ops::Div(factor, ops::ScalarLike(factor, most));
    return scores;
  }

  // Replacing a score is adding to it only where the sum loses the score. The difference shows in
  // a row that is masked throughout, whose weights must stay equal.
  std::optional<Scores> WithFill(Scores scores, const Node& where, int kept, bool last) {
    std::optional<double> fill = Uniform(where.operands[3 - kept]);
    if (!fill) return std::nullopt;
    if (*fill > kAbsorbing && Hides(*fill) && last && scores.bias == nullptr) {
      fill = std::numeric_limits<float>::lowest();
    }
    const bool is_lowest = where.result()->dtype() == DType::kF16 && *fill == kLowestF16;
    if (!(*fill <= kAbsorbing) && !is_lowest) return std::nullopt;
    Value* condition = where.operands[0];
    Value* masked = ops::Scalar(*result_->graph, *fill, DType::kF32);
    Value* visible = scores.bias != nullptr ? scores.bias : ops::ScalarLike(masked, 0);
    scores.bias =
        kept == 1 ? ops::Where(condition, visible, masked) : ops::Where(condition, masked, visible);
    return scores;
  }

  bool IsCausal(const Value* bias) {
    const Dim& keys = bias->dim(-1);
    if (!ProveLessEqual(bias->dim(-2), keys)) return false;
    ir::Position at = ir::NewPosition(bias->shape());
    const Dim diagonal = at[at.size() - 2] + keys - bias->dim(-2);
    const Dim distance = Dim::Variable("distance", keys);
    const auto at_key = [&](const Dim& key) {
      at.back() = key;
      const std::optional<ir::Expr> formula = formulas_.At(bias, at);
      return formula ? AsNumber(*formula) : std::nullopt;
    };
    return at_key(diagonal - distance) == 0.0 && Hides(at_key(diagonal + distance + 1).value_or(0));
  }

  Value* result_;
  Formulas& formulas_;
};

}  // namespace

std::unique_ptr<ir::Graph> RecognizeAttention(const ir::Graph& graph) {
  Formulas formulas;
  return RewriteValues(graph, [&](Value* value) {
    return ProducedBy(value, "matmul") ? Matcher(value, formulas).Match() : nullptr;
  });
}

}  // namespace hvm::passes
