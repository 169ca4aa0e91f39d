// A matmul as cuBLASLt runs it. One kernel of ours first gathers each operand that the library
// cannot read where it lies, and another finishes any epilogue that it cannot do, from an f32
// product. It has no estimate: only tuning records choose it, at all of a space's points or none.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/gpu.h"
#include "compiler/schedule/cuda/space.h"
#include "schema/gemm.h"

namespace hvm::schedule::cuda {

// Refers to `fused` and to `target`.
class GemmRecipe {
 public:
  // Empty unless the group is a matmul that the library can take.
  static std::optional<GemmRecipe> For(const fusion::Fused& fused, const Target& target);

  const fusion::MatmulView& view() const { return view_; }
  const schema::Gemm& gemm() const { return gemm_; }

  // Names the problem in tuning records, where it stands beside that of our templates.
  std::string KeyAt(const Point& point) const;
  // Sets the schedule's scratch, which is the same for every algorithm, and adds to its guards.
  std::vector<Launch> Build(const schema::GemmAlgorithm& algorithm, Schedule& schedule) const;

 private:
  GemmRecipe(const fusion::Fused& fused, const Target& target);

  bool TakeEpilogue();
  Launch Gather(const ir::Shape& extents, const fusion::Reader& read, Scratch to,
                Schedule& schedule) const;
  Launch Finish(Scratch product, Schedule& schedule) const;

  const fusion::Fused& fused_;
  const Target& target_;
  fusion::MatmulView view_;
  schema::Gemm gemm_;
  // What the library reads or writes in place. Null where there is none, or it goes through
  // scratch.
  const ir::Value* a_ = nullptr;
  const ir::Value* b_ = nullptr;
  const ir::Value* bias_ = nullptr;
  const ir::Value* addend_ = nullptr;
  const ir::Value* result_ = nullptr;
};

// The algorithm as a candidate's name, which holds all of it.
std::string NameOf(const schema::GemmAlgorithm& algorithm);
std::optional<schema::GemmAlgorithm> AlgorithmNamed(const std::string& name);

// The group's schedule, if Target::tuned gives it an algorithm at each of the space's points.
std::optional<Schedule> ScheduleGemm(const Space& space, const fusion::Fused& fused,
                                     const Target& target);

}  // namespace hvm::schedule::cuda
