#include "compiler/ops/broadcast.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/str_cat.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Shape;

bool MayBeOne(const Dim& dim) {
  const ir::Bounds bounds = ir::BoundsOf(dim);
  return bounds.min <= 1 && bounds.max >= 1 && !ir::ProveMultiple(dim, 2);
}

// The limit, if `clamped` is min(whole, limit) for a limit above 1, as is the length of
// table[:whole]. The two are then 1 together, so they broadcast only where they are equal.
std::optional<Dim> LimitOf(const Dim& clamped, const Dim& whole) {
  const ir::Atom* atom = clamped.atom();
  if (!atom || atom->kind != ir::Atom::Kind::kMin) return std::nullopt;
  if (atom->a == whole && ir::ProveLess(1, atom->b)) return atom->b;
  if (atom->b == whole && ir::ProveLess(1, atom->a)) return atom->a;
  return std::nullopt;
}

bool MayStretch(const Dim& from, const Dim& to) {
  return from != to && MayBeOne(from) && !LimitOf(from, to) && !LimitOf(to, from);
}

// Of two sizes that may each be the one that stretches. It is the greater, but 1 gives way to 0.
Dim Stretched(const Dim& a, const Dim& b) {
  return ir::ProveLess(0, a) && ir::ProveLess(0, b) ? ir::Max(a, b) : ir::Min(ir::Max(a, b), a * b);
}

// Whether `size` is one of those that `common` was Stretched from.
bool Absorbs(const Dim& common, const Dim& size) {
  const ir::Atom* least = common.atom();
  if (!least || least->kind != ir::Atom::Kind::kMin) return false;
  return std::ranges::any_of(std::array{least->a.atom(), least->b.atom()},
                             [&](const ir::Atom* most) {
                               return most && most->kind == ir::Atom::Kind::kMax &&
                                      common == Stretched(most->a, most->b) &&
                                      (most->a == size || most->b == size ||
                                       Absorbs(most->a, size) || Absorbs(most->b, size));
                             });
}

Dim Distance(const Dim& a, const Dim& b) { return ir::Max(ir::Max(a - b, b - a), 0); }

Dim Common(const Dim& a, const Dim& b) {
  if (a == b || b == 1 || LimitOf(b, a) || Absorbs(a, b)) return a;
  if (a == 1 || LimitOf(a, b) || Absorbs(b, a)) return b;
  if (!MayBeOne(a) && (MayBeOne(b) || !b.constant())) return a;
  if (!MayBeOne(b)) return b;
  return ir::Max(a, b);
}

void Require(ir::Graph& graph, const Shape& from, const Shape& to, const std::string& message) {
  if (from.size() > to.size()) throw ir::GraphError(message);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Dim& size = from[axis];
    const Dim& wanted = to[axis + to.size() - from.size()];
    if (size == wanted || size == 1 || Absorbs(wanted, size)) continue;
    if (const auto limit = LimitOf(size, wanted)) {
      graph.RequireLessEqual(wanted, *limit, message);
    } else if (MayStretch(size, wanted)) {
      graph.RequireEqual((size - 1) * (wanted - size), 0, message);
    } else {
      graph.RequireEqual(size, wanted, message);
    }
  }
}

}  // namespace

Shape BroadcastShapes(ir::Graph& graph, const Shape& a, const Shape& b) {
  if (a == b || b.empty()) return a;
  const std::string message =
      absl::StrCat("the shapes ", ir::ToString(a), " and ", ir::ToString(b), " must broadcast");
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& x = a[a.size() - back];
    const Dim& y = b[b.size() - back];
    Dim& common = result[result.size() - back];
    common = Common(x, y);
    if (common == x || common == y) {
      Require(graph, {x, y}, {common, common}, message);
    } else {
      common = Stretched(x, y);
      graph.RequireEqual(ir::Min(Distance(x, y), ir::Min(Distance(x, 1), Distance(y, 1))), 0,
                         message);
    }
  }
  return result;
}

void RequireBroadcastable(ir::Graph& graph, const Shape& from, const Shape& to) {
  Require(graph, from, to,
          absl::StrCat("the shape ", ir::ToString(from), " must broadcast to ", ir::ToString(to)));
}

ir::Position BroadcastPosition(const ir::Position& at, const Shape& from, const Shape& to) {
  ir::Position position;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const size_t outer = axis + to.size() - from.size();
    if (from[axis] == 1) {
      position.emplace_back(0);
    } else if (MayStretch(from[axis], to[outer])) {
      position.push_back(at[outer] * ir::Min(ir::Max(from[axis] - 1, 0), 1));
    } else {
      position.push_back(at[outer]);
    }
  }
  return position;
}

}  // namespace hvm::ops
