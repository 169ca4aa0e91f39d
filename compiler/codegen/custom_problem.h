// A group round a user's operator, on either target. The user's kernel sees a `Problem` of its own
// names, which checks each index and then calls the struct that ProblemWriter writes:
//
//   struct Problem {
//     const Fused_& fused_;
//     const Index rows = fused_.Size_rows();
//     static constexpr Index columns = 768;
//     const Index block[1] = {...};
//     f32 x(Whole auto i0_, Whole auto i1_) const { return ... ? fused_.Read0(i0_, i1_)[0] : 0; }
//     auto y(Whole auto i0_, Whole auto i1_) const { return Assignable<f32>(...); }
//   };
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/problem_writer.h"
#include "compiler/ops/custom.h"

namespace hvm::codegen {

class CustomProblem {
 public:
  // A value for each tuned constant.
  struct Choice {
    std::string name;       // As in "kRows=4 kThreads=128".
    ops::NamedSizes sizes;  // Those values, and the call's own sizes.
    int distance = 0;       // The sum of the values' places in their lists.
  };

  // Throws GraphError if there is no choice that meets the operator's requirements.
  explicit CustomProblem(const fusion::Fused& fused);

  // Those that are right at every size, the nearest to the first values first.
  const std::vector<Choice>& choices() const { return choices_; }
  // Whether the operator takes the inputs that there are when `at` gives each size.
  bool Accepts(const std::function<int64_t(const ir::Dim&)>& at) const;

  // Fills in the grid and, for either target, the threads in a block.
  Launch Build(const Choice& choice, bool gpu, Schedule& schedule) const;

 private:
  std::string Objection(const Choice& choice) const;
  std::string Constants(ProblemWriter& writer) const;
  std::string Readers(ProblemWriter& writer) const;
  std::string Writers(ProblemWriter& writer) const;

  const fusion::Fused& fused_;
  ops::CustomOperator op_;
  ops::NamedSizes sizes_;
  std::vector<Choice> choices_;
};

}  // namespace hvm::codegen
