#include "compiler/codegen/overflow.h"

#include <cmath>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace hvm::codegen {
namespace {

constexpr double kLargestF16 = 65504;

// The buffer that `part` loads, or null.
const ir::Value* LoadedBuffer(const fusion::Fused& fused, const ir::Expr& part) {
  const bool loads =
      part->kind == ir::ExprNode::Kind::kLoad && part->operand != fusion::kAnchorResult;
  return loads ? fused.buffers()[part->operand] : nullptr;
}

}  // namespace

bool IsNarrowedToF16(const ir::Value& value) {
  return value.storage.dtype == DType::kF16 && value.dtype() != DType::kF16;
}

bool FitsF16(const fusion::Fused& fused, const ir::Expr& element) {
  using enum ir::ExprNode::Kind;
  using enum ir::Fn;
  std::set<const ir::ExprNode*> fitting;
  const auto fits = [&](const ir::Expr& part) {
    if (const ir::Value* buffer = LoadedBuffer(fused, part)) {
      return buffer->storage.dtype == DType::kF16;
    }
    if (part->kind == kLiteral)
      return std::abs(part->real) <= kLargestF16 || std::isinf(part->real);
    if (part->args.empty() || !fitting.contains(part->args.back().get())) return false;
    if (part->kind == kBind || part->fn == kNeg || part->fn == kAbs) return true;
    if (part->kind == kIf || part->fn == kSelect) return fitting.contains(part->args[1].get());
    return (part->fn == kMin || part->fn == kMax) && fitting.contains(part->args[0].get());
  };
  ir::ForEachPart(element, [&](const ir::Expr& part) {
    if (fits(part)) fitting.insert(part.get());
  });
  return fitting.contains(element.get());
}

bool MakesInfinities(const fusion::Fused& fused, const ir::Expr& element) {
  using enum ir::Fn;
  static const std::set kUnbounded = {kDiv, kPow, kExp, kExpm1, kLog, kLog1p, kSinh, kCosh, kAtanh};
  bool found = false;
  ir::ForEachPart(element, [&](const ir::Expr& part) {
    const ir::Value* buffer = LoadedBuffer(fused, part);
    const bool may_be_mask = buffer != nullptr && !buffer->constant && !IsNarrowedToF16(*buffer);
    found = found || may_be_mask || std::isinf(part->real) || kUnbounded.contains(part->fn);
  });
  return found;
}

std::string OverflowMessage(const fusion::Group& group) {
  std::vector<std::string> names;
  for (const ir::Node* node : {group.root, group.nodes().back()}) {
    if (node->sources.empty()) continue;
    const std::string name = absl::StrCat("'", node->sources.front(), "'");
    if (names.empty() || names.back() != name) names.push_back(name);
  }
  const std::string where =
      absl::StrCat(names.size() > 1 ? "nodes " : "node ", absl::StrJoin(names, " to "), ": ");
  return absl::StrCat(
      names.empty() ? "" : where,
      "a result overflows f16, which ends at 65504; compile with --dtype bf16 or f32");
}

}  // namespace hvm::codegen
