// Sampling, with a task for each sequence.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"
#include "compiler/kernels/common/sampler.hpp"

namespace hvm::kernel {

struct Alone {
  static constexpr int kWorkers = 1;

  HVM_INLINE int worker() const { return 0; }
  HVM_INLINE auto Merge(auto summary) const { return summary; }
};

template <typename P>
HVM_INLINE void Sample(const P& problem, i64 sequence) {
  Alone team;
  Sampler(problem, team, sequence).Run();
}

}  // namespace hvm::kernel
