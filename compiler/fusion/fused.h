// A fused group as a template sees it: its anchor's operands and its epilogue, as expressions over
// memory. In these, a load's `operand` is an index into `buffers()` and its position one offset.
#pragma once

#include <functional>
#include <vector>

#include "compiler/fusion/fuse.h"
#include "compiler/ir/expr.h"

namespace hvm::fusion {

// The load that stands for the anchor's result in an epilogue. Its position is empty or, for a
// column of a pair, 0 or 1.
inline constexpr int kAnchorResult = -1;

struct Store {
  int buffer;
  ir::Dim offset;
  ir::Expr value;
  bool awaits_root = false;    // A template computes the root, although it is no anchor.
  std::vector<Store> earlier;  // To the group's other outputs, at the same offset.
};

using Reader = std::function<ir::Expr(const ir::Position&)>;
using Writer = std::function<Store(const ir::Position&)>;

class Fused {
 public:
  explicit Fused(const Group& group);

  const Group& group() const { return group_; }
  const ir::Node& root() const { return *group_.root; }
  // The group's inputs, then its outputs.
  const std::vector<const ir::Value*>& buffers() const { return buffers_; }
  // The last, if there are several.
  const ir::Value& output() const { return *buffers_.back(); }

  // The element of the root's operand `index` at `position`.
  ir::Expr Operand(int index, const ir::Position& position) const;
  // `expr`, a part of the root's definition, with the operands put in.
  ir::Expr Inline(const ir::Expr& expr) const;
  // The element of the operand of Group::offer at `position`, and what that group makes of its
  // root's result there.
  ir::Expr BeforeOffer(const ir::Position& position) const;
  ir::Expr AfterOffer(const ir::Position& position) const;
  // Whether the epilogue makes one element of each two adjacent columns, as a gate does.
  bool paired() const;
  // What becomes of the element of the root's result at `position`. If paired, the last index
  // counts pairs.
  Store Epilogue(const ir::Position& position) const;
  // The output's element at `offset` in its storage, all by definition. For Anchor::kNone.
  Store Element(const ir::Dim& offset) const;
  // The same, from its index along each axis of the storage, the outermost first.
  Store ElementAt(const ir::Position& stored) const;

 private:
  class Expansion;

  // Stores each output's element at `position`, which lies at `offset`.
  Store StoreAll(Expansion& expansion, const ir::Position& position, const ir::Dim& offset) const;

  const Group& group_;
  std::vector<const ir::Value*> buffers_;
};

}  // namespace hvm::fusion
