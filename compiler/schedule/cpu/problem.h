// What the CPU's schedules share: the vector registers, and a problem that is moved in runs.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "compiler/codegen/problem_writer.h"
#include "compiler/schedule/schedule.h"

namespace hvm::schedule::cpu {

// A step along a run's axis must be a multiple of this.
inline constexpr int kMaxLanes = 16;

struct Registers {
  explicit Registers(const Target& target);

  int lanes;  // The floats in one.
  int count;
  bool has_vnni;  // Whether they multiply bytes.
};

// Whether no index in `expr` divides or clamps `variable`.
bool IsAffineIn(const ir::Expr& expr, const ir::Dim& variable);

class Problem : public codegen::ProblemWriter {
 public:
  // Each run starts at a multiple of `lanes`, which is a power of two.
  explicit Problem(const fusion::Fused& fused, int lanes = kMaxLanes);

  // The most lanes that `read` can be given with no division for each, if that is enough to pay.
  // It gives fewer if they then also agree on every test of an index, as in a concatenation.
  std::optional<int> AffineLanes(const ir::Shape& extents, const fusion::Reader& read) const;

  // Each adds what HVM_RUNS in run.hpp expects.
  void AddRunReader(const std::string& name, const ir::Shape& extents, const fusion::Reader& read);
  void AddRunWriter(const std::string& name, const ir::Shape& extents, const fusion::Writer& write);

  struct Tasks {
    std::string header;  // In this folder.
    std::string call;
    std::array<ir::Dim, 3> grid;
    int64_t scratch_bytes = 0;
    std::string description;
  };
  // A schedule of one launch.
  Schedule Finish(const Tasks& tasks);

 private:
  int ChooseLanes(const ir::Dim& extent) const;
  void AddRunConstants(const std::string& name, const ir::Dim& extent, int lanes);

  const fusion::Fused& fused_;
  int max_lanes_;
};

}  // namespace hvm::schedule::cpu
