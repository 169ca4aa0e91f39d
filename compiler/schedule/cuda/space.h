// Search spaces. Where a template's best constants depend on the sizes, it lists candidates with an
// estimate of each one's time. One is chosen at each of several points in the symbols' ranges, by
// measurement if there is a record and else by the estimate, and the bytecode branches among them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compiler/fusion/fused.h"
#include "compiler/schedule/schedule.h"

namespace hvm::schedule::cuda {

// A value for each symbol. One that is left out is at its typical size.
using Point = std::map<std::string, int64_t>;
int64_t At(const ir::Dim& dim, const Point& point);

// Right at every size, whatever point it was listed for.
struct Candidate {
  std::string name;
  // From the end of the kernel before it to its own end, launch and all memory traffic included.
  double microseconds;
  std::function<Launch(Schedule&)> build;
};

// By its offset, each element of some i32 operands.
using Examples = std::map<const ir::Value*, std::function<int32_t(int64_t)>>;

struct Space {
  ir::Dim size;   // What the bytecode branches on.
  int64_t ample;  // A size beyond which the best candidate no longer changes.
  std::function<std::vector<Candidate>(const Point&)> candidates;
  // Where the time depends on data: what to time it on, and sizes that all the points share.
  Examples examples;
  Point fixed;
  bool is_tuned = true;  // Or else no example would be fair, and the estimates decide.
};

// The typical point and others round it, at each of which the size is about twice the last.
std::vector<Point> Points(const Space& space);
// The candidates at `point`, the most promising first.
std::vector<Candidate> Ranked(const Space& space, const Point& point);
// Names a problem in tuning records. It is the same for groups that differ only in their weights.
std::string Key(const fusion::Fused& fused, const Target& target, const Point& point);

Schedule Choose(const Space& space, const fusion::Fused& fused, const Target& target);

}  // namespace hvm::schedule::cuda
