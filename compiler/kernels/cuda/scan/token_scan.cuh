// A gated scan, a token at a time and all in f32: for a decoding step, and for prompts that do not
// suit chunked_scan.cuh. A block holds some rows of one head's state in registers. kKeyLanes
// neighbouring lanes share kRows rows, so a row's products with q and k end in a few shuffles.
//
// Problem: what codegen::ScanView::Describe adds; kThreads, kKeyLanes, kRows and kParts, which are
// the blocks of a head; ReadQ and ReadK, of four lanes; and ReadV and Write, of kRows.
#pragma once

#include "compiler/kernels/cuda/task_mapping.cuh"

#include "compiler/kernels/common/slots.hpp"

namespace hvm::kernel {

template <typename P>
class TokenScan {
 public:
  using Index = typename P::Index;

  HVM_INLINE static void Run(const P& problem) {
    LaunchDependents();
    const SlottedSequence<P> sequence(problem, BlockIndex() / (P::kParts * P::kHeads));
    State state;
    const auto origin = Rows(sequence, P::kOrigin);
    ForEachVector([&](int row, int vector) {
      state[row][vector] = LoadPackIf<4>(origin[row] != nullptr, origin[row] + Key(vector));
    });
    WaitForPredecessor();
    if (sequence.tokens() == 0) return;

    Token next = Read(problem, sequence.first());
    for (Index done = 0; done < sequence.tokens();) {
      const Index token = sequence.first() + done++;
      const Token now = next;
      const auto write = problem.Write(token, Head(), FirstRow());
      if (done < sequence.tokens()) next = Read(problem, token + 1);
      Values y = Advance(state, now);
      sequence.StoreAfter(done, [&](int slot) {
        const auto to = Rows(sequence, slot);
        ForEachVector([&](int row, int vector) {
          if (to[row] != nullptr) StorePack(to[row] + Key(vector), state[row][vector]);
        });
      });
      if constexpr (P::kHeadEpsilon >= 0) Normalize(y);
      if (Writes()) write(y);
    }
  }

 private:
  static constexpr int kVectors = P::kKeySize / (4 * P::kKeyLanes);  // Of a row, in a lane.
  static constexpr int kBlockRows = P::kThreads / P::kKeyLanes * P::kRows;
  using Keys = Pack<f32, 4>[kVectors];
  using State = Keys[P::kRows];
  using Values = Pack<f32, P::kRows>;

  struct Token {
    Keys q, k;
    Values v;
    f32 log_decay, rate;
  };

  template <int N>
  struct Totals {
    f32 of[N] = {};

    HVM_INLINE static Totals Merge(Totals a, Totals b) {
      HVM_LANES(N) a.of[l] += b.of[l];
      return a;
    }
  };

  HVM_INLINE static int Head() { return BlockIndex() / P::kParts % P::kHeads; }
  HVM_INLINE static int Key(int vector) {
    return (vector * P::kKeyLanes + Worker<P::kKeyLanes>()) * 4;
  }
  // Lanes beyond the last row repeat its work, so that they can take part in shuffles.
  HVM_INLINE static int OwnRow() {
    return BlockIndex() % P::kParts * kBlockRows + Worker<P::kThreads>() / P::kKeyLanes * P::kRows;
  }
  HVM_INLINE static bool HasRows() {
    return P::kValueSize % kBlockRows == 0 || OwnRow() < P::kValueSize;
  }
  HVM_INLINE static int FirstRow() { return HasRows() ? OwnRow() : P::kValueSize - P::kRows; }
  HVM_INLINE static bool Writes() { return HasRows() && Worker<P::kKeyLanes>() == 0; }

  template <typename Visit>
  HVM_INLINE static void ForEachVector(Visit visit) {
    ForEachTask(repeat<P::kRows, kVectors>(), 0,
                [&](int, int row, int vector) { visit(row, vector); });
  }

  HVM_INLINE static auto Rows(const SlottedSequence<P>& sequence, int slot) {
    return MakeArray<P::kRows>([&](int row) {
      const Index offset = (Head() * P::kValueSize + FirstRow() + row) * P::kKeySize;
      return HasRows() ? sequence.Row(slot, offset) : nullptr;
    });
  }

  HVM_INLINE static Token Read(const P& problem, Index index) {
    Token token;
    HVM_LANES(kVectors) {
      token.q[l] = problem.ReadQ(index, Head() / P::kGroup, Key(l));
      token.k[l] = problem.ReadK(index, Head() / P::kGroup, Key(l));
    }
    token.v = problem.ReadV(index, Head(), FirstRow());
    token.log_decay = problem.LogDecay(index, Head())[0];
    token.rate = problem.Rate(index, Head())[0];
    return token;
  }

  HVM_INLINE static f32 Dot(const Keys& a, const Keys& b) {
    f32 sum = 0;
    HVM_LANES(4 * kVectors) sum += a[l / 4][l % 4] * b[l / 4][l % 4];
    return sum;
  }

  // Every product is of the old state and of q and k as they came, so the shuffles overlap.
  HVM_INLINE static Values Advance(State& state, const Token& token) {
    enum { kQq, kKk, kQk, kSq, kSk = kSq + P::kRows, kCount = kSk + P::kDeltaRule * P::kRows };
    Totals<kCount> dots;
    dots.of[kQk] = Dot(token.q, token.k);
    if constexpr (P::kKeyEpsilon >= 0) {
      dots.of[kQq] = Dot(token.q, token.q);
      dots.of[kKk] = Dot(token.k, token.k);
    }
    HVM_LANES(P::kRows) {
      dots.of[kSq + l] = Dot(state[l], token.q);
      if constexpr (P::kDeltaRule) dots.of[kSk + l] = Dot(state[l], token.k);
    }
    dots = AcrossLanes<P::kKeyLanes>(dots);

    const f32 decay = Exp(token.log_decay);
    const f32 query_factor = f32(P::kScale) * UnitFactor<P>(dots.of[kQq]);
    const f32 key_factor = UnitFactor<P>(dots.of[kKk]);
    Values written, y;
    HVM_LANES(P::kRows) {
      f32 value = token.v[l];
      if constexpr (P::kDeltaRule) value -= decay * key_factor * dots.of[kSk + l];
      written[l] = token.rate * key_factor * value;
      y[l] = query_factor * (decay * dots.of[kSq + l] + written[l] * dots.of[kQk]);
    }
    ForEachVector([&](int row, int vector) {
      Pack<f32, 4>& s = state[row][vector];
      HVM_LANES(4) s[l] = decay * s[l] + written[row] * token.k[vector][l];
    });
    return y;
  }

  HVM_INLINE static void Normalize(Values& y) {
    static_assert(P::kParts == 1 && !P::kRagged);
    f32* const warps = reinterpret_cast<f32*>(SharedMemory());
    Totals<1> squares;
    HVM_LANES(P::kRows) squares.of[0] += Writes() ? y[l] * y[l] : 0;
    squares = AcrossLanes<32>(squares);
    if (Worker<32>() == 0) warps[ThreadIndex() / 32] = squares.of[0];
    SyncBlock();
    f32 total = 0;
    HVM_LANES(P::kThreads / 32) total += warps[l];
    const f32 factor = 1 / Sqrt(total / P::kValueSize + f32(P::kHeadEpsilon));
    HVM_LANES(P::kRows) y[l] *= factor;
  }
};

}  // namespace hvm::kernel
