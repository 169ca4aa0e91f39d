// Epilogues. An anchor's kernel holds each element of its result once, so it can take on the
// operators that map one element to one element, wherever they move it. A matmul's kernel holds
// adjacent columns together, so it can also take a gate, which makes one element of each pair.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "compiler/fusion/fuse.h"

namespace hvm::fusion {

// Where one element of the anchor's result has got to in each value that is made from it.
using Trace = std::map<const ir::Value*, ir::Position>;

// Its position in the result of `node`, if that reads the traced values one to one.
std::optional<ir::Position> Follow(const ir::Node& node, const Trace& trace);

// 0 or 1, if `node` takes the even or the odd columns of its operand. In an epilogue these come
// together, once at most: all before them is done for both columns of a pair.
std::optional<int> SideOfPairs(const ir::Node& node);
// Where the pair that the element at `position` belongs to is in either side.
ir::Position PairOf(ir::Position position);

// The longest run of `free` nodes after the group's root from which only the last result escapes.
std::vector<const ir::Node*> FindEpilogue(const Group& group, const ir::Users& users,
                                          const std::map<const ir::Node*, int>& order,
                                          const std::set<const ir::Node*>& free);

// An epilogue ends at a value that something else needs. Where an elementwise group follows, and
// reads that value in place, the kernel stores it and goes on: the follower's result becomes one
// more output, at the same offset. So a residual sum and its activation take one kernel.
void AbsorbFollowers(std::vector<Group>& groups);

// Whether it only moves the elements of its operand.
bool IsView(const ir::Node& node);

}  // namespace hvm::fusion
