// A user's kernel. It knows nothing of dependent launch, so the wait comes before all of it.
#pragma once

#include "compiler/kernels/cuda/intrinsics.cuh"

#include "compiler/kernels/common/custom.hpp"

namespace hvm::kernel {

template <auto kKernel, typename P>
HVM_INLINE void RunCustom(const P& problem) {
  LaunchDependents();
  WaitForPredecessor();
  kKernel(problem);
}

}  // namespace hvm::kernel
