// What both targets know of a quantised weight. See compiler/weights/quantized_panels.h.
#pragma once

#include "compiler/kernels/common/prelude.h"

namespace hvm::kernel {

enum class Encoding { kInt8, kFp8, kInt4 };

// That of a problem's weight, or any if it is not quantised.
template <typename P>
HVM_INLINE constexpr Encoding EncodingOf() {
  if constexpr (requires { P::kEncoding; }) return Encoding(P::kEncoding);
  return {};
}

inline constexpr int kGroupSize = 64;

template <Encoding kEncoding, int kWidth>
struct QuantizedPanels {
  static constexpr int kBlockBytes =
      kWidth * (kEncoding == Encoding::kInt4 ? kGroupSize / 2 + 4 : kGroupSize);

  HVM_INLINE QuantizedPanels(const u8* bytes, i64 k, i64 n)
      : bytes(bytes),
        groups((k + kGroupSize - 1) / kGroupSize),
        panels((n + kWidth - 1) / kWidth) {}

  HVM_INLINE const u8* Block(i64 panel, i64 group) const {
    return bytes + (panel * groups + group) * kBlockBytes;
  }
  // What each channel's sum is multiplied by.
  HVM_INLINE const f32* Scales() const { return reinterpret_cast<const f32*>(Block(panels, 0)); }

  const u8* bytes;
  i64 groups;
  i64 panels;
};

}  // namespace hvm::kernel
