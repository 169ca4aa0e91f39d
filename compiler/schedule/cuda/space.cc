#include "compiler/schedule/cuda/space.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/fusion/anchor_views.h"
#include "compiler/fusion/epilogue.h"
#include "compiler/ops/custom.h"

namespace hvm::schedule::cuda {
namespace {

constexpr int kPointsBelow = 2;
constexpr int kPointsAbove = 10;
// An estimate is too rough to be worth another kernel for less than this.
constexpr double kWorthAVariant = 1.08;

using Symbols = std::map<std::string, ir::Bounds>;

// Doubles the smallest symbol that can grow, or halves the largest that can shrink.
std::optional<Point> Step(Point point, const Symbols& symbols, bool up) {
  const std::string* chosen = nullptr;
  int64_t next = 0;
  for (const auto& [name, bounds] : symbols) {
    const int64_t value = point.at(name);
    const int64_t moved = up ? std::min(2 * std::max<int64_t>(value, 1), bounds.max)
                             : std::max({value / 2, bounds.min, int64_t{1}});
    const bool moves = up ? moved > value : moved < value;
    if (moves && (chosen == nullptr || (value < point.at(*chosen)) == up)) {
      chosen = &name;
      next = moved;
    }
  }
  if (chosen == nullptr) return std::nullopt;
  point[*chosen] = next;
  return point;
}

const Candidate* Find(const std::vector<Candidate>& candidates, const std::string& name) {
  const auto found = std::ranges::find(candidates, name, &Candidate::name);
  return found == candidates.end() ? nullptr : &*found;
}

}  // namespace

int64_t At(const ir::Dim& dim, const Point& point) {
  return ir::Substitute(dim,
                        [&](const ir::Atom& symbol) {
                          const auto found = point.find(symbol.name);
                          return ir::Dim(found != point.end() ? found->second : symbol.typical);
                        })
      .offset();
}

std::vector<Point> Points(const Space& space) {
  Symbols symbols;
  Point typical = space.fixed;
  ir::ForEachLeaf(space.size, [&](const ir::Dim& symbol) {
    symbols[symbol.atom()->name] = symbol.atom()->bounds;
    typical[symbol.atom()->name] = symbol.atom()->typical;
  });
  std::vector<Point> points = {typical};
  for (int i = 0; i < kPointsBelow; ++i) {
    if (const auto below = Step(points.front(), symbols, false))
      points.insert(points.begin(), *below);
  }
  for (int i = 0; i < kPointsAbove && At(space.size, points.back()) < space.ample; ++i) {
    if (const auto above = Step(points.back(), symbols, true)) points.push_back(*above);
  }
  return points;
}

std::vector<Candidate> Ranked(const Space& space, const Point& point) {
  std::vector<Candidate> candidates = space.candidates(point);
  std::ranges::stable_sort(candidates, {}, &Candidate::microseconds);
  return candidates;
}

std::string Key(const fusion::Fused& fused, const Target& target, const Point& point) {
  std::vector<std::string> words;
  for (const ir::Node* node : fused.group().nodes()) {
    if (!fusion::IsView(*node)) words.push_back(node->op);
  }
  if (const auto format = WeightFormatOf(fused.group())) words.push_back(Name(*format));
  // A user who lists other values to tune expects a new search.
  if (fused.group().anchor == fusion::Anchor::kCustom) {
    for (const auto& [name, values] : ops::OperatorOf(fused.root()).tunables) {
      words.push_back(absl::StrCat(name, "=", absl::StrJoin(values, ",")));
    }
  }
  for (const ir::Value* buffer : fused.buffers()) {
    std::vector<int64_t> sizes;
    for (const int axis : buffer->storage.order) sizes.push_back(At(buffer->dim(axis), point));
    words.push_back(absl::StrCat(Name(buffer->storage.dtype), "[", absl::StrJoin(sizes, ","), "]"));
  }
  return absl::StrCat(target.name, target.tf32 ? " tf32 " : " ", absl::StrJoin(words, " "));
}

Schedule Choose(const Space& space, const fusion::Fused& fused, const Target& target) {
  Schedule schedule;
  std::string last;
  for (const Point& point : Points(space)) {
    const std::vector<Candidate> candidates = Ranked(space, point);
    if (candidates.empty()) {
      throw ir::GraphError(absl::StrCat("this ", fused.root().op, " needs more shared memory than ",
                                        target.name, " has"));
    }
    const auto record = target.tuned.find(Key(fused, target, point));
    const Candidate* best =
        record == target.tuned.end() ? nullptr : Find(candidates, record->second);
    if (best == nullptr) {
      best = &candidates.front();
      const Candidate* before = Find(candidates, last);
      const bool typical = At(space.size, point) == ir::Typical(space.size);
      if (!typical && before != nullptr &&
          before->microseconds < kWorthAVariant * best->microseconds) {
        best = before;
      }
    }
    if (best->name != last) {
      schedule.variants.push_back({.size = space.size, .launches = {best->build(schedule)}});
      schedule.variants.back().launches.front().description = last = best->name;
    }
    schedule.variants.back().limit = At(space.size, point);
  }
  return schedule;
}

}  // namespace hvm::schedule::cuda
