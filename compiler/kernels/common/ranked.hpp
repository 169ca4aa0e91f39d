// What both targets' sorts move about. Include it after the target's prelude.
//
// Problem: Key (u32 or u64), kDescending, Rows(), Size(), Count(), Read(row, column), and `order`,
// where the columns of each row's first Count() elements go.
#pragma once

namespace hvm::kernel {

// Unsigned integers in the order of the numbers. The zeros are equal, and NaN is the greatest.
template <typename Key, typename T>
HVM_INLINE Key SortKey(T x) {
  constexpr Key kSign = Key(1) << (8 * sizeof(Key) - 1);
  if constexpr (Real<T>) {
    if (x != x) return ~Key(0);
    const Key bits = BitCast<Key>(x);
    return bits > kSign ? ~bits : bits | kSign;
  } else {
    return kSigned<T> ? Key(x) ^ kSign : Key(x);
  }
}

// No two of a row are equal, so any sort of them is stable.
template <typename Key>
struct alignas(2 * sizeof(Key)) Ranked {
  Key key;
  u32 column;

  HVM_INLINE bool Precedes(const Ranked& other) const {
    return (key < other.key) | ((key == other.key) & (column < other.column));
  }
};

template <typename P>
HVM_INLINE auto ReadRanked(const P& problem, typename P::Index row, typename P::Index column) {
  using Key = typename P::Key;
  const Key key = SortKey<Key>(problem.Read(row, column)[0]);
  return Ranked<Key>{P::kDescending ? ~key : key, u32(column)};
}

}  // namespace hvm::kernel
