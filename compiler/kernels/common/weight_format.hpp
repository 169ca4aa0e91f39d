// What both targets know of a quantised weight. See compiler/weights/format.h and panels.h.
#pragma once

#include "compiler/kernels/common/prelude.h"

namespace hvm::kernel {

inline constexpr int kGroupSize = 64;

enum class Shift { kNone, kZeroPoint, kOffset };

template <bool kFirst, typename A, typename B>
struct Either {
  using Type = A;
};
template <typename A, typename B>
struct Either<false, A, B> {
  using Type = B;
};

template <int Bits, bool Signed, int ExponentBits, int Grids, bool WideGrids, Shift GridShift>
struct WeightFormat {
  static constexpr int kBits = Bits;
  static constexpr bool kIsSigned = Signed;
  static constexpr bool kIsFloat = ExponentBits > 0;
  // Of a float.
  static constexpr int kMantissaBits = Bits - 1 - ExponentBits;
  static constexpr int kBias = (1 << ExponentBits) / 2 - 1;

  static constexpr int kGrids = Grids;  // In each group of a channel.
  static constexpr bool kWideGrids = WideGrids;
  static constexpr Shift kShift = GridShift;
  static constexpr int kGridWords = WideGrids && GridShift != Shift::kNone ? 2 : 1;
  static constexpr int kGroupBytes = kGroupSize * Bits / 8 + 4 * Grids * kGridWords;
  // What a step or a shift is stored as, for a kernel whose two-byte type is T.
  template <typename T>
  using GridNumber = typename Either<WideGrids, f32, T>::Type;
  static_assert(Bits == 4 || (Bits == 8 && Signed));

  // The weight, but for its channel's scale. V is f32, or a vector of them.
  template <typename V>
  HVM_INLINE static V OnGrid(V code, V step, V shift) {
    if constexpr (kShift == Shift::kOffset) return code * step + shift;
    if constexpr (kShift == Shift::kZeroPoint) return (code - shift) * step;
    return code * step;
  }
};

template <typename Format, int kWidth>
struct QuantizedPanels {
  static constexpr int kBlockBytes = kWidth * Format::kGroupBytes;

  // In a stack, each matrix follows the scales of the one before.
  HVM_INLINE QuantizedPanels(const u8* stack, i64 k, i64 n, i64 matrix)
      : groups((k + kGroupSize - 1) / kGroupSize),
        panels((n + kWidth - 1) / kWidth),
        bytes(stack + matrix * panels * (groups * kBlockBytes + kWidth * i64{sizeof(f32)})) {}

  HVM_INLINE const u8* Block(i64 panel, i64 group) const {
    return bytes + (panel * groups + group) * kBlockBytes;
  }
  // What each channel's sum is multiplied by.
  HVM_INLINE const f32* Scales() const { return reinterpret_cast<const f32*>(Block(panels, 0)); }

  i64 groups;
  i64 panels;
  const u8* bytes;
};

}  // namespace hvm::kernel
