#include "compiler/passes/recognition/formulas.h"

#include <cstring>

namespace hvm::passes {
namespace {

using Kind = ir::ExprNode::Kind;

constexpr int kMaxParts = 128;
// A mask for 2,048 tokens. Anything larger is taken for a weight, and not read.
constexpr int64_t kMaxElements = 1 << 22;

// A constant that is one number, or a matrix with one number above its diagonal and another below.
std::optional<ir::Compute> ConstantFormula(const ir::Value& value) {
  const int64_t count = value.constant->count();
  if (count == 0 || count > kMaxElements) return std::nullopt;
  const ir::Bytes bytes = value.constant->Read();
  const size_t size = ByteSize(value.dtype());
  const auto element = [&](int64_t index) {
    const ir::Bytes one{bytes.span.subspan(index * size, size), bytes.owner};
    return ir::Constant({value.dtype(), {}}, one).Elements().front();
  };
  const auto all_equal = [&](const auto& model) {
    for (int64_t i = 0; i < count; ++i) {
      if (std::memcmp(&bytes.span[i * size], &bytes.span[model(i) * size], size) != 0) return false;
    }
    return true;
  };

  const ir::Position at = ir::NewPosition(value.shape());
  if (all_equal([](int64_t) { return 0; })) return ir::Compute{at, element(0)};
  if (value.rank() < 2 || value.dim(-1) != value.dim(-2)) return std::nullopt;
  const int64_t side = value.dim(-1).offset();
  if (!all_equal([=](int64_t i) { return i % side <= i / side % side ? 0 : 1; })) {
    return std::nullopt;
  }
  const ir::Expr lower = LessEqual(ir::Index(at.back()), ir::Index(at[at.size() - 2]));
  return ir::Compute{at, Select(lower, element(0), element(1))};
}

}  // namespace

std::optional<ir::Expr> Formulas::At(const ir::Value* value, const ir::Position& position) {
  if (!known_.contains(value)) known_.emplace(value, Derive(value));
  const std::optional<ir::Compute>& formula = known_.at(value);
  if (!formula) return std::nullopt;
  return Substitute(formula->body, formula->axes, position);
}

ir::Expr Formulas::Inline(const ir::Node& node) {
  const auto load = [&](int operand, DType dtype, const ir::Position& position) {
    return At(node.operands[operand], position).value_or(ir::Load(operand, dtype, position));
  };
  return Substitute(node.compute->body, {}, {}, load);
}

std::optional<ir::Compute> Formulas::Derive(const ir::Value* value) {
  if (value->constant) return ConstantFormula(*value);
  const ir::Node* node = value->producer;
  if (node == nullptr || !node->compute || Contains(node->compute->body, Kind::kReduce)) {
    return std::nullopt;
  }
  const ir::Expr body = Inline(*node);
  int parts = 0;
  ForEachPart(body, [&](const ir::Expr&) { ++parts; });
  if (parts > kMaxParts || Contains(body, Kind::kLoad) || Contains(body, Kind::kBind)) {
    return std::nullopt;
  }
  return ir::Compute{node->compute->axes, body};
}

}  // namespace hvm::passes
