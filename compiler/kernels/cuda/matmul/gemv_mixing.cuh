// For a few tokens, the last matmul of their experts and the weighted sum of its results.
//
// A block takes a tile of one token's columns through all of that token's experts. Their weights
// stream through one ring side by side, and kWarps warps multiply by each. So the sum over the
// experts is the one over the warps that any GEMV ends with. It needs sm_90.
//
// Problem: as in gemv.cuh, where a row is a slot of a token; the gathering; AfterProduct(row, n),
// which is the matmul's own epilogue; Weight(token, slot); and Write(token, n).
#pragma once

#include "compiler/kernels/cuda/matmul/gemv_quantized.cuh"

namespace hvm::kernel {

template <typename P>
class MixingGemv {
 public:
  HVM_INLINE explicit MixingGemv(const P& problem)
      : problem_(problem), ring_(problem, kLayout.ring) {}

  HVM_INLINE void Run() {
    if (ThreadIndex() == kTeam) ring_.InitBarriers(kTeamWarps);
    SyncBlock();
    WaitForPredecessor();
    const Experts experts =
        MakeArray<P::kSlots>([&](int slot) { return problem_.experts[Row(slot)]; });
    if (warp_ == kTeamWarps) {
      if (ThreadIndex() == kTeam) ring_.Produce(experts);
      return;
    }
    LoadRows();
    HVM_NO_UNROLL
    for (int tile = 0; tile < ring_.Tiles(); ++tile) {
      const auto store = StartStore(experts, ring_.Column(tile));
      ShareSums(MultiplyTile(), tile);
      store();
    }
  }

 private:
  using Index = typename P::Index;
  using Weights = typename P::Weights;
  using Ring = WeightRing<P, P::kSlots>;
  using Experts = Array<i32, P::kSlots>;
  using Vector = Pack<f32, P::kLanes>;
  using WarpSums = Sums<P::kTileN, 8>;
  static constexpr int kTeamWarps = P::kSlots * P::kWarps;
  static constexpr int kTeam = 32 * kTeamWarps;
  static constexpr int kRound = P::kWarps * Weights::kStep;
  using Panel = SharedTile<typename P::Element, P::kSlots, Ring::kRounds * kRound>;

  static constexpr int kPitch = layout::TransposedSumPitch(P::kTileN);
  static constexpr layout::Gemv kLayout =
      layout::OfGemv(P::kSlots, P::kTileN, P::kWarps, Ring::kRounds* kRound);

  // One slot's row from some column on, as all eight tokens of an Mma.
  struct Operand {
    int slot, column;

    HVM_INLINE auto Fragments(int k) const {
      return MakeArray<1>([&](int) {
        return LoadMatrices<false>(Rows().Chunk(slot, (column + k) / 8 + Lane() / 8));
      });
    }
  };

  HVM_INLINE static f32* Partial(int warp) {
    return reinterpret_cast<f32*>(SharedMemory() + kLayout.sums) + warp * kPitch;
  }
  HVM_INLINE static Panel Rows() { return {SharedMemory() + kLayout.panel}; }
  HVM_INLINE Index Row(int slot) const { return ring_.FirstToken() * P::kSlots + slot; }

  HVM_INLINE void LoadRows() {
    Fill<kTeam>(Rows(), int(P::kSlots), int(P::kK),
                [&](int slot, int column) { return problem_.ReadA(Row(slot), column); });
    CommitCopies();
    WaitForCopies<0>();
    ring_.SyncTeam();
  }

  HVM_INLINE WarpSums MultiplyTile() {
    const int slot = u32(warp_) / P::kWarps;
    const int part = u32(warp_) % P::kWarps;
    WarpSums sums;
    HVM_NO_UNROLL
    for (int round = 0; round < Ring::kRounds; ++round) {
      ring_.Take([&](char* stage) {
        const int k = round * kRound + part * Weights::kStep;
        if (P::kK % kRound != 0 && k >= P::kK) return;
        Weights::Multiply(sums, stage + slot * Weights::kStageBytes, part, Operand{slot, k});
      });
    }
    return sums;
  }

  HVM_INLINE void ShareSums(WarpSums sums, int tile) {
    if (tile > 0) ring_.SyncTeam();
    sums.ForEachPair([&](int, int column, int token, f32 first, f32) {
      if (token == 0) Partial(warp_)[column] = first;
    });
    ring_.SyncTeam();
  }

  // A thread for each vector. One beyond the edge reads for the last one inside it.
  HVM_INLINE auto StartStore(const Experts& experts, int first_column) const {
    const int offset = ThreadIndex() * P::kLanes;
    const int column = Min(first_column + Min(offset, P::kTileN - P::kLanes), P::kN - P::kLanes);
    const auto terms = MakeArray<P::kSlots>([&](int slot) {
      return [slot, offset, scale = Weights::Scale(problem_, experts[slot], column),
              weight = problem_.Weight(ring_.FirstToken(), slot)[0],
              after = problem_.AfterProduct(Row(slot), column)](Vector& total) {
        Vector product = {};
        HVM_UNROLL
        for (int part = 0; part < P::kWarps; ++part) {
          const auto more = LoadPack<P::kLanes>(Partial(slot * P::kWarps + part) + offset);
          HVM_LANES(P::kLanes) product[l] += more[l] * scale[l];
        }
        product = after(product);
        HVM_LANES(P::kLanes) total[l] += weight * product[l];
      };
    });
    return [terms, inside = column == first_column + offset,
            write = problem_.Write(ring_.FirstToken(), column)] {
      if (!inside) return;
      Vector total = {};
      HVM_LANES(P::kSlots) terms[l](total);
      write(total);
    };
  }

  const P& problem_;
  Ring ring_;
  const int warp_ = WarpIndex();
};

}  // namespace hvm::kernel
