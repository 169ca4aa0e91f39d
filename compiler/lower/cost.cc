#include "compiler/lower/cost.h"

#include <algorithm>

#include "compiler/lower/emitter.h"
#include "compiler/ops/experts.h"
#include "compiler/ops/paged_attention.h"

namespace hvm::lower {
namespace {

// `all` of something that attention does, or less if `viewers` each see only a window.
ir::Dim WithinWindow(const ir::Node& attention, const char* all, const ir::Dim& viewers,
                     const ir::Dim& extra = 0) {
  const auto window = attention.attribute<int64_t>("window");
  const ir::Dim total = ir::Dim::Symbol(all);
  return window > 0 ? ir::Min(total, viewers * window + extra) : total;
}

ir::Dim CacheBytesRead(const ir::Node& attention) {
  const ir::Value& cache = *attention.operands[ops::kPagedCache];
  const ir::Dim tokens =
      WithinWindow(attention, schema::kCachedTokens, attention.operands[ops::kPagedLengths]->dim(0),
                   attention.result()->dim(0));
  return tokens * 2 * cache.dim(-3) * cache.dim(-1) * ByteSize(cache.storage.dtype);
}

bool IsStateOf(const ir::Node& node, const ir::Value& value) {
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (node.operands[i] == &value && RoleOf(node, i).is_state) return true;
  }
  return false;
}

// Scales `bytes`, which hold all of `value`, down to the elements that the group looks up in it.
ir::Dim BytesLookedUp(const fusion::Group& group, const ir::Value& value, const ir::Dim& bytes) {
  for (const ir::Node* root : {group.root, group.offer ? group.offer->root : group.root}) {
    if (!ops::IsGathered(*root) || root->operands[1] != &value) continue;
    const ir::Dim rows = root->operands[ops::kGatheredOrder]->dim(0);
    return bytes / value.dim(0) * ir::Min(rows, value.dim(0));
  }
  ir::Dim looked_up = 0;
  for (const ir::Node* node : group.nodes()) {
    if (std::ranges::count(node->operands, &value) == 0) continue;
    if (!node->compute || !ir::Contains(node->compute->body, ir::ExprNode::Kind::kBind) ||
        ir::Contains(node->compute->body, ir::ExprNode::Kind::kReduce)) {
      return bytes;
    }
    looked_up = looked_up + ir::ElementCount(node->result()->shape());
  }
  return looked_up == 0 ? bytes : ir::Min(bytes, looked_up * ByteSize(value.storage.dtype));
}

}  // namespace

ir::Dim Flops(const fusion::Group& group) {
  const ir::Node& root = *group.root;
  const ir::Dim results = ir::ElementCount(root.result()->shape());
  if (group.anchor == fusion::Anchor::kMatmul) return 2 * results * root.operands[0]->dim(-1);
  if (group.anchor == fusion::Anchor::kPagedAttention) {
    const ir::Value& out = *root.result();
    return 4 * out.dim(1) * out.dim(2) * WithinWindow(root, schema::kTokenPairs, out.dim(0));
  }
  if (group.anchor == fusion::Anchor::kAttention) {
    const ir::Value& q = *root.operands[0];
    const ir::Value& v = *root.operands[2];
    ir::Dim twice_pairs = 2 * q.dim(2) * v.dim(2);
    if (root.attribute<int64_t>("causal") != 0) {
      const ir::Dim seeing = ir::Min(q.dim(2), v.dim(2));
      twice_pairs = seeing * (2 * v.dim(2) - seeing + 1);
    }
    return q.dim(0) * q.dim(1) * twice_pairs * (q.dim(3) + v.dim(3));
  }
  if (!root.compute || RoleOf(root, 0).precision != ir::Precision::kNarrow) return 0;
  ir::Dim flops = 2 * results;
  ir::ForEachPart(root.compute->body, [&](const ir::Expr& part) {
    if (part->kind == ir::ExprNode::Kind::kReduce) flops = flops * part->dim.atom()->a;
  });
  return flops;
}

ir::Dim TouchedBytes(const Step& step, const codegen::Launch& launch, bool is_last) {
  const fusion::Group& group = step.group;
  ir::Dim total = 0;
  if (is_last && group.anchor == fusion::Anchor::kPagedAttention) {
    total = CacheBytesRead(*group.root);
  }
  for (const codegen::Argument& argument : launch.arguments) {
    if (const auto* stored = std::get_if<codegen::Stored>(&argument)) {
      if (IsStateOf(*group.root, *stored->value)) continue;
      total = total + BytesLookedUp(group, *stored->value, StoredBytes(*stored->value));
    } else if (const auto* packed = std::get_if<codegen::Packed>(&argument)) {
      const ir::TensorType& type = packed->constant->type();
      total = total + BytesLookedUp(group, *packed->source,
                                    ir::ElementCount(type.shape) * ByteSize(type.dtype));
    }
  }
  return total;
}

}  // namespace hvm::lower
