// A user's CUDA kernel on the CPU: each task is one of its blocks.
#pragma once

#include "compiler/kernels/cpu/thread_block.hpp"

#include "compiler/kernels/cpu/cuda_builtins.hpp"

// The prelude's says that a loop's turns are independent, which a user's tasks need not be.
#undef HVM_UNROLL
#define HVM_UNROLL

#include "compiler/kernels/common/custom.hpp"

namespace hvm::kernel {

template <auto kKernel, typename P>
HVM_INLINE void RunCustom(const P& problem, i64 block, void* scratch) {
  ThreadBlock(block, problem.Blocks(), P::kThreads, static_cast<Fibre*>(scratch))
      .Run([](const void* argument) { kKernel(*static_cast<const P*>(argument)); }, &problem);
}

}  // namespace hvm::kernel
