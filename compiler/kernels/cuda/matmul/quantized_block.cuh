// A block of quantised weights, 16 channels by 64 values of K, in the registers of a warp.
//
// Weights are the tensor cores' left operand, which a warp may hold in registers on every GPU. A
// block is four such operands, its slices, and each lane's codes for them lie together: it loads
// 16 bytes at a time, and needs nothing from the other lanes.
//
//   8 bits   u32 codes[2][32 lanes][4];  a word is two of an operand's four pairs
//   4 bits   u32 codes[32 lanes][4];     a word is a whole operand
//   then     grids[grids][8][2];         that of channel i, then of channel i + 8
//
// The two codes of a pair are at the same place in the two halves of a word.
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"
#include "compiler/kernels/common/weight_format.hpp"

namespace hvm::kernel {

inline constexpr int kPanelWidth = 16;

// T is f16 or bf16.
template <typename Format, typename T>
class QuantizedBlock {
 public:
  using Panels = QuantizedPanels<Format, kPanelWidth>;
  static constexpr int kBytes = Panels::kBlockBytes;
  static constexpr int kSlices = 4;

  // Takes the part of `lane`.
  HVM_INLINE QuantizedBlock(const void* block, int lane) {
    const u32* const words = static_cast<const u32*>(block);
    HVM_LANES(kVectors) codes_[l] = LoadPack<4>(words + 128 * l + 4 * lane);
    if constexpr (Format::kGrids > 0) {
      const auto* const grids = reinterpret_cast<const GridNumber*>(words + 128 * kVectors);
      HVM_LANES(Format::kGrids) {
        grids_[l] = LoadPack<2 * kGridNumbers>(grids + (8 * l + lane / 4) * 2 * kGridNumbers);
      }
    }
  }

  // The left operand of an Mma, but for the channels' scales. Each weight is rounded once.
  HVM_INLINE Pack<u32, 4> Operand(int slice) const {
    Pack<u32, 4> pairs;
    HVM_LANES(4) pairs[l] = Rounded(slice, l);
    return pairs;
  }

  // One of that operand's pairs, without its rounding.
  HVM_INLINE Pack<f32, 2> Exact(int slice, int pair) const {
    const auto codes = BitCast<Pack<T, 2>>(Codes(slice, pair));
    Pack<f32, 2> weights = {Widen(codes[0]), Widen(codes[1])};
    if constexpr (Format::kGrids > 0) {
      HVM_LANES(2) {
        weights[l] =
            Format::OnGrid(weights[l], Widen(StepOf(slice, pair)), Widen(ShiftOf(slice, pair)));
      }
    }
    return weights;
  }

 private:
  using GridNumber = typename Format::template GridNumber<T>;
  static constexpr int kGridNumbers = Format::kGridWords * 4 / sizeof(GridNumber);
  static constexpr int kVectors = Format::kBits / 4;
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

  HVM_INLINE GridNumber GridPart(int slice, int pair, int part) const {
    return grids_[slice * Format::kGrids / kSlices][pair % 2 * kGridNumbers + part];
  }
  HVM_INLINE GridNumber StepOf(int slice, int pair) const { return GridPart(slice, pair, 0); }
  HVM_INLINE GridNumber ShiftOf(int slice, int pair) const {
    return GridPart(slice, pair, kGridNumbers - 1);
  }

  HVM_INLINE u32 Rounded(int slice, int pair) const {
    if constexpr (Format::kGrids == 0) {
      return Codes(slice, pair);
    } else if constexpr (Format::kWideGrids) {
      const Pack<f32, 2> exact = Exact(slice, pair);
      return BitCast<u32>(Pack<T, 2>{Narrow<T>(exact[0]), Narrow<T>(exact[1])});
    } else {
      u32 codes = Codes(slice, pair);
      const u32 step = Twice(StepOf(slice, pair));
      const u32 shift = Twice(ShiftOf(slice, pair));
      if constexpr (Format::kShift == Shift::kZeroPoint) codes = Minus(codes, shift);
      return FmaPairs<T>(codes, step, Format::kShift == Shift::kOffset ? shift : kSigns);
    }
  }

  // What two codes stand for, exactly, and with no conversion: those run at a quarter of the rate.
  HVM_INLINE u32 Codes(int slice, int pair) const {
    constexpr int kBits = Format::kBits;
    constexpr u32 kTopBit = 1 << (kBits - 1);
    const int place = kBits == 4 ? pair : pair % 2;
    const u32 word = kBits == 4 ? codes_[0][slice] : codes_[slice / 2][slice % 2 * 2 + pair / 2];
    if constexpr (Format::kIsFloat) {
      // The bits move to where T has them, and a product makes up for the exponent's bias.
      constexpr int kGap = 16 - kBits + Format::kMantissaBits - kMantissaBits;
      constexpr u32 kMagnitude = (kTopBit - 1) << (16 - kBits);
      const u32 high = word << (16 - kBits * (place + 1));
      const u32 bits = MaskAndSet(high >> kGap, Both(kMagnitude >> kGap), high & kSigns);
      return FmaPairs<T>(bits, TwoToThe(kBias - Format::kBias), kSigns);
    } else if constexpr (Format::kIsSigned) {
      // In two's complement the top bit counts against the others. That of a byte falls on a bf16's
      // exponent, where it doubles 128, and so adds 128 as it does in f16.
      const u32 low = word >> kBits * place;
      return Minus(Planted(low, kTopBit - 1), Planted(low, kTopBit));
    } else {
      return Minus(Planted(word >> kBits * place, 2 * kTopBit - 1), TwoToThe(kMantissaBits));
    }
  }

  Pack<u32, 4> codes_[kVectors];
  Pack<GridNumber, 2 * kGridNumbers> grids_[Format::kGrids > 0 ? Format::kGrids : 1];
};

}  // namespace hvm::kernel
