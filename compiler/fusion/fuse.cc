#include "compiler/fusion/fuse.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/fusion/epilogue.h"
#include "compiler/fusion/offers.h"
#include "compiler/ir/state.h"

namespace hvm::fusion {
namespace {

using Kind = ir::ExprNode::Kind;

constexpr size_t kMaxPrologue = 96;
// How many times one kernel's code may repeat an operator, at different positions.
constexpr size_t kMaxCopies = 4;
// A matmul tests every part of a Concat for every chunk that it copies.
constexpr size_t kMaxPartsInPlace = 8;
constexpr int64_t kChunkBytes = 16;
// Below this, one thread for each result beats a team for each.
constexpr int64_t kLongReduction = 64;

bool IsRowReduction(const ir::Node& node) {
  const ir::Expr& body = node.compute->body;
  if (body->kind != Kind::kReduce || body->dtype == DType::kBool) return false;
  const int64_t length = ir::Typical(body->dim.atom()->a);
  bool adjacent = false;
  ir::ForEachPart(body, [&](const ir::Expr& part) {
    if (part->kind != Kind::kLoad || part->position.empty()) return;
    const int innermost = node.operands[part->operand]->storage.order.back();
    adjacent = ir::Mentions(part->position[innermost], body->dim);
  });
  const int64_t results = ir::Typical(ir::ElementCount(node.result()->shape()));
  return length >= kLongReduction && (adjacent || length >= results);
}

// The kind of group that `node` is the root of, or nothing if it may be part of another. An anchor
// that has a definition falls back on it where its templates do not suit.
std::optional<Anchor> AnchorOf(const ir::Node& node) {
  const Anchor anchor = ir::TraitsOf(node).anchor;
  if (!node.compute) return anchor;
  if (!ir::Contains(node.compute->body, Kind::kReduce)) return std::nullopt;
  const bool is_of_bytes =
      anchor == Anchor::kMatmul && node.result()->dtype() != node.operands[0]->dtype();
  const bool suits = anchor == Anchor::kReduce
                         ? IsRowReduction(node)
                         : ir::ComputeType(node.result()->dtype()) == DType::kF32 || is_of_bytes;
  return suits ? anchor : Anchor::kNone;
}

// Whether each element is one of an operand's, or zero, so that cp.async or TMA can copy it.
bool IsAddressable(const ir::Expr& body) {
  if (body->kind != Kind::kIf) return body->kind == Kind::kLoad;
  return !ir::Contains(body->args[0], Kind::kLoad) && ir::AsNumber(body->args[2]) == 0.0 &&
         IsAddressable(body->args[1]);
}

// Whether it may be computed again for each use: it has no transcendental function, and does not
// blend several elements of one operand, as interpolation does.
bool IsCheap(const ir::Expr& body) {
  bool cheap = true;
  std::map<int, const ir::Position*> places;
  ir::ForEachPart(body, [&](const ir::Expr& part) {
    if (part->kind == Kind::kLoad && IsFloat(part->dtype)) {
      const ir::Position* first = places.emplace(part->operand, &part->position).first->second;
      cheap = cheap && *first == part->position;
    }
    const bool transcendental = part->fn >= ir::Fn::kSqrt && part->fn <= ir::Fn::kAtanh;
    if (part->kind == Kind::kCall && (transcendental || part->fn == ir::Fn::kPow)) cheap = false;
  });
  return cheap;
}

// How many elements `node` computes or combines at the typical sizes.
double Work(const ir::Node& node) {
  auto work = static_cast<double>(ir::Typical(ir::ElementCount(node.result()->shape())));
  if (!node.compute) return work;
  ir::ForEachPart(node.compute->body, [&](const ir::Expr& part) {
    if (part->kind == Kind::kReduce) work *= static_cast<double>(ir::Typical(part->dim.atom()->a));
  });
  return work;
}

// One place in a kernel's code that needs the elements of a value.
struct Use {
  int group;
  int path = 0;            // Uses on one path are at the same position, and share their code.
  bool addressed = false;  // It feeds tensor cores, which take no arithmetic before them.
  bool repeated = false;   // Each element is needed several times.
  bool windowed = false;   // It is so even within one tile, as under a convolution's taps.

  auto operator<=>(const Use&) const = default;
};

// Groups take their epilogues first. Then, from the last node to the first, each that is left is
// computed on the fly by the groups that need it, or else is stored by a group of its own.
class Fusion {
 public:
  explicit Fusion(const ir::Graph& graph) : graph_(graph) {
    for (const auto& node : graph.nodes()) {
      order_.emplace(node.get(), order_.size());
      if (!AnchorOf(*node)) free_.insert(node.get());
    }
  }

  std::vector<Group> Run() && {
    const ir::Users users = ir::FindUsers(graph_);
    for (const auto& node : graph_.nodes()) {
      const std::optional<Anchor> anchor = AnchorOf(*node);
      if (!anchor) continue;
      Group group{.anchor = *anchor, .root = node.get()};
      if (ir::TraitsOf(*node).takes_epilogue && node->results.size() == 1) {
        group.epilogue = ir::WritesState(*node)
                             ? FindEpilogue(group, users, order_, FreeUntilNextWrite(*node))
                             : FindEpilogue(group, users, order_, free_);
      }
      for (const ir::Node* taken : group.epilogue) free_.erase(taken);
      Open(std::move(group));
    }
    for (const auto& node : std::views::reverse(graph_.nodes())) {
      if (free_.contains(node.get())) Place(*node);
    }
    for (Group& group : groups_) Close(group);
    std::ranges::sort(groups_, {}, [&](const Group& g) { return order_.at(g.nodes().back()); });
    AbsorbFollowers(groups_);
    MakeOffers(groups_, users);
    return std::move(groups_);
  }

 private:
  // A group runs where its last node is, and writes to state must stay in order.
  std::set<const ir::Node*> FreeUntilNextWrite(const ir::Node& writer) const {
    std::set<const ir::Node*> free;
    for (const auto& node : graph_.nodes() | std::views::drop(order_.at(&writer) + 1)) {
      if (ir::WritesState(*node)) break;
      if (free_.contains(node.get())) free.insert(node.get());
    }
    return free;
  }

  void Open(Group group) {
    const int index = static_cast<int>(groups_.size());
    const ir::Node& root = *group.root;
    if (group.anchor == Anchor::kNone || group.anchor == Anchor::kReduce) {
      NoteUses(root, {index});
    } else {
      for (size_t i = 0; i < root.operands.size(); ++i) {
        const ir::Access access = ir::RoleOf(root, i).access;
        if (access == ir::Access::kStored) stored_.insert(root.operands[i]);
        uses_[root.operands[i]].insert(
            {index, ++paths_, access == ir::Access::kCopied, access != ir::Access::kOnce});
      }
    }
    for (const ir::Node* node : group.epilogue) NoteUses(*node, {index});
    groups_.push_back(std::move(group));
  }

  // `node` is computed for `use`, and so needs its operands.
  void NoteUses(const ir::Node& node, const Use& use) {
    ir::ForEachPart(node.compute->body, [&](const ir::Expr& part) {
      if (part->kind != Kind::kLoad) return;
      const ir::Value* operand = node.operands[part->operand];
      const auto size = static_cast<double>(ir::Typical(ir::ElementCount(operand->shape())));
      const bool repeats = Work(node) >= 2 * size;
      uses_[operand].insert({use.group, part->position == node.compute->axes ? use.path : ++paths_,
                             use.addressed, use.repeated || repeats, use.windowed || repeats});
    });
  }

  // The value in memory that `value` is or views, if it would be there whoever reads `value`.
  const ir::Value* StoredSource(const ir::Value* value) const {
    if (!free_.contains(value->producer)) return value;
    return IsView(*value->producer) ? StoredSource(value->producer->operands[0]) : nullptr;
  }

  // Whether `node` is a Concat that only matmuls read, which can copy each chunk from its part.
  bool IsJoinedInPlace(const ir::Node& node, const std::set<Use>& uses) const {
    if (node.op != "concat" || node.operands.size() > kMaxPartsInPlace) return false;
    const ir::Storage& storage = node.result()->storage;
    const auto is_in_chunks = [&](const ir::Value* part) {
      const ir::Value* source = StoredSource(part);
      return source != nullptr && source->storage.dtype == storage.dtype &&
             part->storage == storage &&
             ir::ProveMultiple(part->dim(storage.order.back()) * ByteSize(storage.dtype),
                               kChunkBytes);
    };
    return std::ranges::all_of(node.operands, is_in_chunks) &&
           std::ranges::all_of(uses, [&](const Use& use) {
             return groups_[use.group].anchor == Anchor::kMatmul && use.addressed && !use.windowed;
           });
  }

  bool ShouldInline(const ir::Node& node, const std::set<Use>& uses) const {
    if (ir::IsBarrier(node) || stored_.contains(node.result()) || ir::IsOutput(*node.result())) {
      return false;
    }
    if (IsView(node) || IsJoinedInPlace(node, uses)) return true;
    const ir::Expr& body = node.compute->body;
    const bool is_free = IsAddressable(body) || !ir::Contains(body, Kind::kLoad);
    return uses.size() <= kMaxCopies && std::ranges::all_of(uses, [&](const Use& use) {
             return (is_free || use.group == uses.begin()->group) &&
                    (!use.addressed || IsAddressable(body)) && (!use.repeated || IsCheap(body)) &&
                    groups_[use.group].prologue.size() < kMaxPrologue;
           });
  }

  void Place(const ir::Node& node) {
    const std::set<Use> uses = uses_[node.result()];
    if (!ShouldInline(node, uses)) {
      Open({.root = &node});
      return;
    }
    for (const Use& use : uses) {
      std::vector<const ir::Node*>& prologue = groups_[use.group].prologue;
      if (prologue.empty() || prologue.back() != &node) prologue.push_back(&node);
      NoteUses(node, use);
    }
  }

  static void Close(Group& group) {
    std::ranges::reverse(group.prologue);
    const std::vector<const ir::Node*> nodes = group.nodes();
    const auto read = [&](const ir::Value* value) {
      const bool inside = std::ranges::find(nodes, value->producer) != nodes.end();
      if (!inside && std::ranges::find(group.inputs, value) == group.inputs.end()) {
        group.inputs.push_back(value);
      }
    };
    for (const ir::Node* node : nodes) {
      if (!node->compute) {
        std::ranges::for_each(node->operands, read);
        continue;
      }
      ir::ForEachPart(node->compute->body, [&](const ir::Expr& part) {
        if (part->kind == Kind::kLoad) read(node->operands[part->operand]);
      });
    }
    // A template may use tables that its operator's definition does without.
    for (size_t i = 0; i < group.root->operands.size(); ++i) {
      if (ir::RoleOf(*group.root, i).access == ir::Access::kStored) read(group.root->operands[i]);
    }
    group.outputs.assign(nodes.back()->results.begin(), nodes.back()->results.end());
  }

  const ir::Graph& graph_;
  std::map<const ir::Node*, int> order_;
  std::set<const ir::Node*> free_;  // Neither a root nor in an epilogue.
  std::set<const ir::Value*> stored_;
  std::map<const ir::Value*, std::set<Use>> uses_;
  std::vector<Group> groups_;
  int paths_ = 0;
};

void AddGroups(const ir::Graph& graph, std::vector<Group>& groups) {
  for (const Group& group : Fuse(graph)) {
    groups.push_back(group);
    for (const std::shared_ptr<ir::Graph>& region : group.root->regions) AddGroups(*region, groups);
  }
}

}  // namespace

std::vector<const ir::Node*> Group::nodes() const {
  std::vector<const ir::Node*> all = prologue;
  all.push_back(root);
  all.insert(all.end(), epilogue.begin(), epilogue.end());
  return all;
}

std::vector<Group> Fuse(const ir::Graph& graph) { return Fusion(graph).Run(); }

std::vector<Group> FuseAll(const ir::Module& module) {
  std::vector<Group> groups;
  for (const std::unique_ptr<ir::Graph>& function : module.functions) AddGroups(*function, groups);
  return groups;
}

}  // namespace hvm::fusion
