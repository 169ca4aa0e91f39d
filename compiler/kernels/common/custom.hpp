// What a user's kernel is given, on both targets. All that is in hvm::custom is public for ever, as
// docs/custom-operators.md describes it. A target's prelude, with BlockIndex, comes before this.
#pragma once

#include "compiler/kernels/common/task_mapping.hpp"

#ifndef INFINITY
#define INFINITY (::hvm::kernel::Infinity())
#endif
#ifndef NAN
#define NAN (::hvm::kernel::NotANumber())
#endif

namespace hvm::custom {

using kernel::CeilDiv;
using kernel::cover;
using kernel::ForEachTask;
using kernel::repeat;
using kernel::spatial;

}  // namespace hvm::custom

// The rest serves the generated Problem.
namespace hvm::kernel {

// One comparison, in the wider of the two types.
template <typename I, typename Index>
HVM_INLINE bool Inside(I index, Index extent) {
  return sizeof(I) > 4 || sizeof(Index) > 4 ? u64(index) < u64(extent) : u32(index) < u32(extent);
}

template <typename Index>
HVM_INLINE Index BlockCoordinate(Index stride, Index extent) {
  return Remainder(Quotient(Index(BlockIndex()), stride), extent);
}

// An output's element, which can be assigned and not read.
template <typename T, typename Store>
struct WriteOnlyElement {
  Store store;

  HVM_INLINE void operator=(T value) const { store(value); }
};

template <typename T, typename Store>
HVM_INLINE WriteOnlyElement<T, Store> Assignable(Store store) {
  return {store};
}

}  // namespace hvm::kernel
