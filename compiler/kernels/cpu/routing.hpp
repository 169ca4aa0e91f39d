// Routing, in two launches: a task chooses each token's experts, and then one sorts the rows.
#pragma once

#include "compiler/kernels/cpu/prelude.hpp"

#include "compiler/kernels/common/router.hpp"

namespace hvm::kernel {

struct LoneRouter {
  static constexpr int kSize = 1;

  HVM_INLINE static int Rank() { return 0; }
  HVM_INLINE static u32 Max(u32 x) { return x; }
  HVM_INLINE static f32 Sum(f32 x) { return x; }
};

template <typename P>
HVM_INLINE void ChooseExperts(const P& problem, i64 token) {
  Router<P, LoneRouter>(problem, token).Store();
}

// A counting sort.
template <typename P>
HVM_INLINE void SortRows(const P& problem) {
  const i64 rows = problem.Tokens() * P::kSlots;
  i32 next[P::kExperts + 1] = {};
  for (i64 row = 0; row < rows; ++row) ++next[problem.experts[row] + 1];
  for (int expert = 0; expert < P::kExperts; ++expert) next[expert + 1] += next[expert];
  HVM_LANES(P::kExperts + 1) problem.starts[l] = next[l];
  for (i64 row = 0; row < rows; ++row) problem.order[next[problem.experts[row]]++] = i32(row);
}

}  // namespace hvm::kernel
