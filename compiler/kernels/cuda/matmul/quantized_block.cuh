// A block of quantised weights, 16 channels by 64 values of K, in the registers of a warp.
//
// Weights are the tensor cores' left operand, which a warp may hold in registers on every GPU. A
// block is four such operands, its slices, and each lane's codes for them lie together: it loads
// 16 bytes at a time, and needs nothing from the other lanes.
//
//   8 bits   u32 codes[2][32 lanes][4];  a word is two of an operand's four pairs
//   4 bits   u32 codes[32 lanes][4];     a word is a whole operand
//            T grids[8][2][2];           the step and offset of channel i, then of channel i + 8
//
// The two codes of a pair are at the same place in the two halves of a word.
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"
#include "compiler/kernels/common/encoding.hpp"

namespace hvm::kernel {

inline constexpr int kPanelWidth = 16;

// T is f16 or bf16.
template <Encoding kEncoding, typename T>
class QuantizedBlock {
 public:
  using Panels = QuantizedPanels<kEncoding, kPanelWidth>;
  static constexpr int kBytes = Panels::kBlockBytes;
  static constexpr int kSlices = 4;

  // Takes the part of `lane`.
  HVM_INLINE QuantizedBlock(const void* block, int lane) {
    const u32* const words = static_cast<const u32*>(block);
    HVM_LANES(kVectors) codes_[l] = LoadPack<4>(words + 128 * l + 4 * lane);
    if constexpr (kGrouped) {
      grids_ = LoadPack<4>(reinterpret_cast<const T*>(words + 128) + lane / 4 * 4);
    }
  }

  // The left operand of an Mma, but for the channels' scales.
  HVM_INLINE Pack<u32, 4> Operand(int slice) const {
    Pack<u32, 4> pairs;
    HVM_LANES(4) {
      pairs[l] = Codes(slice, l);
      if constexpr (kGrouped) pairs[l] = FmaPairs<T>(pairs[l], Twice(Step(l)), Twice(Offset(l)));
    }
    return pairs;
  }

  // One of that operand's pairs, without its rounding.
  HVM_INLINE Pack<f32, 2> Exact(int slice, int pair) const {
    const auto codes = BitCast<Pack<T, 2>>(Codes(slice, pair));
    Pack<f32, 2> weights = {Widen(codes[0]), Widen(codes[1])};
    if constexpr (kGrouped) {
      HVM_LANES(2) weights[l] = weights[l] * Widen(Step(pair)) + Widen(Offset(pair));
    }
    return weights;
  }

 private:
  static constexpr bool kGrouped = kEncoding == Encoding::kInt4;
  static constexpr int kVectors = kGrouped ? 1 : 2;
  static constexpr int kMantissaBits = kSame<T, f16> ? 10 : 7;
  static constexpr int kBias = kSame<T, f16> ? 15 : 127;
  static constexpr u32 kSigns = 0x80008000;

  HVM_INLINE static constexpr u32 Both(u32 half) { return half << 16 | half; }
  HVM_INLINE static constexpr u32 TwoToThe(int power) {
    return Both((kBias + power) << kMantissaBits);
  }
  HVM_INLINE static u32 Twice(T x) { return BitCast<u32>(Pack<T, 2>{x, x}); }
  HVM_INLINE static u32 Minus(u32 a, u32 b) { return FmaPairs<T>(b, TwoToThe(0) | kSigns, a); }

  // A number whose last place is 1, plus the `mask` of each half of `word`.
  HVM_INLINE static u32 Planted(u32 word, u32 mask) {
    return MaskAndSet(word, Both(mask), TwoToThe(kMantissaBits));
  }

  HVM_INLINE T Step(int pair) const { return grids_[pair % 2 * 2]; }
  HVM_INLINE T Offset(int pair) const { return grids_[pair % 2 * 2 + 1]; }

  // What two codes stand for, exactly, and with no conversion: those run at a quarter of the rate.
  HVM_INLINE u32 Codes(int slice, int pair) const {
    if constexpr (kGrouped) {
      return Minus(Planted(codes_[0][slice] >> 4 * pair, 0xf), TwoToThe(kMantissaBits));
    } else {
      const u32 word = codes_[slice / 2][slice % 2 * 2 + pair / 2];
      if constexpr (kEncoding == Encoding::kInt8) {
        // In two's complement the top bit counts against the others. In bf16 it falls on the
        // exponent, where it doubles 128, and so adds 128 as it does in f16.
        const u32 low = word >> 8 * (pair % 2);
        return Minus(Planted(low, 0x7f), Planted(low, 0x80));
      } else {
        // The bits move to where T has them, and a product makes up for the exponent's bias.
        constexpr int kGap = 11 - kMantissaBits;
        const u32 high = word << 8 * (1 - pair % 2);
        const u32 bits = MaskAndSet(high >> kGap, Both(0x7f00 >> kGap), high & kSigns);
        return FmaPairs<T>(bits, TwoToThe(kBias - 7), kSigns);
      }
    }
  }

  Pack<u32, 4> codes_[kVectors];
  Pack<T, 4> grids_;
};

}  // namespace hvm::kernel
