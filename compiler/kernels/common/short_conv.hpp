// A causal depthwise convolution along each sequence of a ragged batch, on either target. A task is
// kLanes channels of a tile of tokens. Only a sequence's first tile reaches back into the state, so
// that task also writes the new one, and no two tasks race for a slot.
//
// Problem: what codegen::ShortConvView::Describe adds.
#pragma once

#include "compiler/kernels/common/slots.hpp"

namespace hvm::kernel {

template <typename P>
class ShortConv {
 public:
  using Index = typename P::Index;

  HVM_INLINE ShortConv(const P& problem, Index tile)
      : ShortConv(problem, tile, SequenceOf(problem, tile)) {}

  // It calls `await_inputs` before it reads or writes any activation.
  template <typename Await>
  HVM_INLINE void Run(Index channel, Await await_inputs) const {
    if (begin_ < 0 || begin_ >= sequence_.tokens()) return await_inputs();
    Lanes taps[P::kTaps];
    HVM_UNROLL
    for (int tap = 0; tap < P::kTaps; ++tap) taps[tap] = problem_.ReadTap(tap, channel);
    Lanes window[kKept + P::kTileTokens];
    HVM_UNROLL
    for (int i = 0; i < kKept + P::kTileTokens; ++i) {
      if (i == (P::kRagged ? 0 : kKept)) await_inputs();
      window[i] = Input(Min<Index>(begin_ + i - kKept, sequence_.tokens() - 1), channel);
    }

    HVM_UNROLL
    for (int i = 0; i < P::kTileTokens; ++i) {
      Lanes sums = {};
      for (int tap = 0; tap < P::kTaps; ++tap) {
        HVM_LANES(P::kLanes) sums[l] += taps[tap][l] * window[i + tap][l];
      }
      const Index token = begin_ + i;
      if (token < sequence_.tokens()) problem_.Write(sequence_.first() + token, channel)(sums);
    }
    if (begin_ > 0) return;

    // The destination, which may be the origin, comes last.
    for (Index stop = 0; stop < sequence_.tokens();) {
      stop = sequence_.NextStop(stop);
      Lanes kept[kKept];
      HVM_UNROLL
      for (int i = 0; i < kKept; ++i) {
        kept[i] = P::kRagged ? Input(stop - kKept + i, channel) : window[i + 1];
      }
      sequence_.StoreAfter(stop, [&](int slot) HVM_LAMBDA { Store(slot, channel, kept); });
    }
  }

 private:
  using Lanes = Pack<f32, P::kLanes>;
  static constexpr int kKept = P::kTaps - 1;
  static_assert(!P::kRagged || kKept <= P::kTileTokens);

  HVM_INLINE ShortConv(const P& problem, Index tile, Index sequence)
      : problem_(problem),
        sequence_(problem, sequence),
        begin_(P::kRagged ? (tile - FirstTile(problem, sequence)) * P::kTileTokens : 0) {}

  // Tiles are numbered as in QueryTile.
  HVM_INLINE static Index FirstTile(const P& problem, Index sequence) {
    return Quotient<Index>(SlottedSequence<P>::Start(problem, sequence), P::kTileTokens) + sequence;
  }

  HVM_INLINE static Index SequenceOf(const P& problem, Index tile) {
    if constexpr (!P::kRagged) return tile;
    Index sequence = 0;
    for (Index left = problem.Sequences(); left > 1; left -= left / 2) {
      if (FirstTile(problem, sequence + left / 2) <= tile) sequence += left / 2;
    }
    return sequence;
  }

  // Of the sequence's token in this step or, if that is negative, of one before the step.
  HVM_INLINE Lanes Input(Index token, Index channel) const {
    if (token >= 0) return problem_.ReadX(sequence_.first() + token, channel);
    const f32* const from = sequence_.Row(P::kOrigin, (token + kKept) * P::kChannels + channel);
    return LoadPackIf<P::kLanes>(from != nullptr, from);
  }

  HVM_INLINE void Store(int slot, Index channel, const Lanes (&kept)[kKept]) const {
    f32* rows[kKept];
    HVM_LANES(kKept) rows[l] = sequence_.Row(slot, l * P::kChannels + channel);
    HVM_UNROLL
    for (int i = 0; i < kKept; ++i) {
      if (rows[i] != nullptr) StorePack(rows[i], kept[i]);
    }
  }

  const P& problem_;
  SlottedSequence<P> sequence_;
  Index begin_;  // The tile's first token, among the sequence's.
};

}  // namespace hvm::kernel
