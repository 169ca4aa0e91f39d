#include "compiler/passes/storage/choose_precisions.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/ir/evaluator/block.h"
#include "compiler/passes/match.h"
#include "compiler/passes/storage/boundary.h"
#include "compiler/weights/channels.h"
#include "compiler/weights/stack.h"

namespace hvm::passes {
namespace {

using ir::Node;
using ir::Value;
using Values = std::set<const Value*>;

// Smaller tables save nothing, and may hold coordinates or the like rather than embeddings.
constexpr int64_t kMinTableElements = 1 << 12;

bool IsSingleOrHalf(const Value* value) {
  return value->dtype() == DType::kF32 || IsHalf(value->dtype());
}

bool Rescales(const Node& node) { return TraitsOf(node).range == ir::Range::kRescaled; }

// Whether an ordinary operand can give a result beyond f16's range.
bool Magnifies(const Node& node) {
  const bool squares = node.op == "mul" && node.operands[0] == node.operands[1];
  return squares || TraitsOf(node).range == ir::Range::kUnbounded;
}

// Whether `x` is finite, and f16 would round it to infinity.
bool Overflows(double x) { return std::abs(x) >= 65520 && std::isfinite(x); }

// Simplification moves numbers from a node's operands into its definition.
bool HasOverflowingLiteral(const Node& node) {
  if (!node.compute) return false;
  bool found = false;
  ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    found = found || (part->kind == ir::ExprNode::Kind::kLiteral && Overflows(part->real));
  });
  return found;
}

std::optional<float> FindOverflow(DType dtype, const ir::Bytes& bytes) {
  constexpr size_t kChunkBytes = 1 << 14;
  for (size_t start = 0; start < bytes.span.size(); start += kChunkBytes) {
    const size_t size = std::min(kChunkBytes, bytes.span.size() - start);
    const ir::Block stored(dtype, 1, static_cast<int>(size) / ByteSize(dtype));
    std::memcpy(stored.data(), &bytes.span[start], size);
    const ir::Block wide = Convert(stored, DType::kF32);
    const std::span elements(wide.data<float>(), wide.count());
    if (const auto found = std::ranges::find_if(elements, Overflows); found != elements.end()) {
      return *found;
    }
  }
  return std::nullopt;
}

ir::ConstantPtr CheckedForF16(const std::string& name, const ir::ConstantPtr& constant) {
  auto read = [constant, name] {
    ir::Bytes bytes = constant->Read();
    if (const auto found = FindOverflow(constant->type().dtype, bytes)) {
      throw ir::GraphError(absl::StrCat("the weight '", name, "' holds ", *found,
                                        ", but f16 ends at 65504: use --dtype bf16 or f32"));
    }
    return bytes;
  };
  const auto checked = std::make_shared<const ir::Constant>(constant->type(), std::move(read));
  std::optional<weights::Channels> channels = weights::ChannelsOf(*constant);
  if (!channels) return checked;
  channels->open = [checked, open = channels->open] {
    checked->Read();
    return open();
  };
  return WithChannels(checked, std::move(channels));
}

// What anchors multiply, and the values behind it that are only viewed.
Values FindFactors(const ir::Graph& graph) {
  Values factors;
  for (const auto& node : graph.nodes()) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (RoleOf(*node, i).precision != ir::Precision::kNarrow) continue;
      const Value* factor = node->operands[i];
      for (; IsPaddedView(factor); factor = factor->producer->operands[0]) factors.insert(factor);
      factors.insert(factor);
    }
  }
  return factors;
}

// What only feeds a softmax, an exponential, a sum or an attention's bias: squares and scores can
// be very large.
Values FindWideByUse(const ir::Graph& graph, const Values& factors) {
  Values wide;
  Values used_otherwise = factors;
  for (const auto& node : std::views::reverse(graph.nodes())) {
    const bool passes_on = node->compute && !Rescales(*node) && wide.contains(node->result()) &&
                           !used_otherwise.contains(node->result());
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const bool needs = passes_on || RoleOf(*node, i).precision == ir::Precision::kWide;
      (needs ? wide : used_otherwise).insert(node->operands[i]);
    }
  }
  std::erase_if(wide, [&](const Value* value) { return used_otherwise.contains(value); });
  return wide;
}

// What is computed from a number beyond f16's range, as masks are.
Values FindWideByOrigin(const ir::Graph& graph) {
  Values wide;
  const auto is_wide = [&](const Value* value) {
    if (!value->constant || !IsSingleOrHalf(value)) return wide.contains(value);
    return value->constant->count() < kMinTableElements &&
           FindOverflow(value->dtype(), value->constant->Read()).has_value();
  };
  for (const auto& node : graph.nodes()) {
    if (Rescales(*node)) continue;
    if (!HasOverflowingLiteral(*node) && std::ranges::none_of(node->operands, is_wide)) continue;
    for (const Value* result : node->results) {
      if (IsFloat(result->dtype())) wide.insert(result);
    }
  }
  return wide;
}

Values FindNarrow(const ir::Graph& graph) {
  Values narrow = FindFactors(graph);
  Values wide = FindWideByUse(graph, narrow);
  wide.merge(FindWideByOrigin(graph));
  const auto add = [&](const Value* value) {
    if (IsSingleOrHalf(value) && !wide.contains(value)) narrow.insert(value);
  };
  for (const auto& node : graph.nodes()) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const Value* table = node->operands[i];
      if (RoleOf(*node, i).is_table && table->constant && table->rank() > 1 &&
          table->constant->count() >= kMinTableElements) {
        add(table);
      }
    }
    const auto is_narrow = [&](const Value* value) { return narrow.contains(value); };
    if (Magnifies(*node) || std::ranges::none_of(node->operands, is_narrow)) continue;
    std::ranges::for_each(node->results, add);
  }
  return narrow;
}

}  // namespace

void ChoosePrecisions(ir::Graph& graph, DType dtype) {
  const Values boundary = BoundaryValues(graph);
  const Values narrow = IsHalf(dtype) ? FindNarrow(graph) : Values();
  const auto choose = [&](Value* value) {
    if (!IsSingleOrHalf(value) || value->storage.dtype == dtype || boundary.contains(value)) return;
    if (IsHalf(dtype) && !narrow.contains(value)) return;
    value->storage.dtype = dtype;
    if (value->constant && dtype == DType::kF16) {
      value->constant =
          weights::EachPart(value->constant, std::bind_front(CheckedForF16, value->name));
    }
  };
  for (const auto& node : graph.nodes()) {
    std::ranges::for_each(node->operands, choose);
    std::ranges::for_each(node->results, choose);
  }
}

}  // namespace hvm::passes
