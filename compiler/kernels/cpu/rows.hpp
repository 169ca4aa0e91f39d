// Softmax, norms and reductions. A task takes whole rows, one at a time.
#pragma once

#include "compiler/kernels/cpu/run.hpp"

namespace hvm::kernel {

// Ways to combine a row's elements.
struct Sum {
  template <typename T>
  static HVM_INLINE T Identity() {
    return 0;
  }
  static HVM_INLINE auto Combine(auto a, auto b) { return Add(a, b); }
};

struct Product {
  template <typename T>
  static HVM_INLINE T Identity() {
    return 1;
  }
  static HVM_INLINE auto Combine(auto a, auto b) { return Mul(a, b); }
};

struct Least {
  template <typename T>
  static HVM_INLINE T Identity() {
    if constexpr (Whole<T>) return kHighest<T>;
    return T(Infinity());
  }
  static HVM_INLINE auto Combine(auto a, auto b) { return Min(a, b); }
};

struct Greatest {
  template <typename T>
  static HVM_INLINE T Identity() {
    if constexpr (Whole<T>) return kLowest<T>;
    return kSame<T, bool> ? T(0) : T(-Infinity());
  }
  static HVM_INLINE auto Combine(auto a, auto b) { return Max(a, b); }
};

template <typename Op, typename T, int N>
HVM_INLINE T CombineLanes(const Pack<T, N>& pack) {
  if constexpr (N == 1) {
    return pack[0];
  } else {
    Pack<T, N / 2> halves;
    HVM_LANES(N / 2) halves[l] = Op::Combine(pack[l], pack[l + N / 2]);
    return CombineLanes<Op>(halves);
  }
}

// A row of the input, seen through `kChunk` elements of scratch. A row that fits is read once; a
// longer one is read again at each pass.
template <typename P>
class Row {
 public:
  using T = typename P::Element;

  HVM_INLINE Row(const P& problem, i64 index, void* scratch)
      : problem_(problem), index_(index), chunk_(static_cast<T*>(scratch)) {}

  HVM_INLINE i64 size() const { return problem_.Columns(); }
  HVM_INLINE bool fits() const { return size() <= P::kChunk; }

  // Combines term(x) over the row. `term` may change x, which lasts only if the row fits.
  template <typename Op>
  HVM_INLINE T Fold(const auto& term) {
    T total = Op::template Identity<T>();
    for (i64 begin = 0; begin < size(); begin += P::kChunk) {
      const int count = Visit(begin);
      Pack<T, kLanes> partial;
      HVM_LANES(kLanes) partial[l] = Op::template Identity<T>();
      i64 i = 0;
      for (; i + kLanes <= count; i += kLanes) {
        HVM_LANES(kLanes) partial[l] = Op::Combine(partial[l], term(chunk_[i + l]));
      }
      T sum = CombineLanes<Op>(partial);
      HVM_LANES(count - i) sum = Op::Combine(sum, term(chunk_[i + l]));
      total = Op::Combine(total, sum);
    }
    return total;
  }

  // Combines the row's elements, which it spoils. Folding each chunk in halves waits for no result.
  template <typename Op>
  HVM_INLINE T Consume() {
    T total = Op::template Identity<T>();
    for (i64 begin = 0; begin < size(); begin += P::kChunk) {
      int count = Visit(begin);
      for (int half = count / 2; half > 0; half = count / 2) {
        count -= half;
        HVM_LANES(half) chunk_[l] = Op::Combine(chunk_[l], chunk_[l + count]);
      }
      total = Op::Combine(total, chunk_[0]);
    }
    return total;
  }

  // Gives result(x) to the epilogue, for each x. This is the last pass.
  HVM_INLINE void Write(const auto& result) {
    for (i64 begin = 0; begin < size(); begin += P::kChunk) {
      const int count = Visit(begin);
      HVM_LANES(count) chunk_[l] = result(chunk_[l]);
      HVM_RUNS(P, Y)::Write(problem_, chunk_, begin, count, index_);
    }
  }

 private:
  static constexpr int kLanes = 16;

  // Brings in the chunk at `begin`, and returns its size.
  HVM_INLINE int Visit(i64 begin) {
    const int count = StepSize(begin, P::kChunk, size());
    if (begin != loaded_) Load(problem_, chunk_, index_, begin, count);
    loaded_ = begin;
    return count;
  }

  static HVM_NOINLINE void Load(P problem, T* chunk, i64 index, i64 begin, int count) {
    HVM_RUNS(P, X)::Read(problem, chunk, begin, count, index);
  }

  const P& problem_;
  i64 index_;
  T* chunk_;
  i64 loaded_ = -1;
};

struct Softmax {
  template <typename P, typename T = typename P::Element>
  static HVM_INLINE void Run(const P&, Row<P>& row, i64) {
    const T max = row.template Fold<Greatest>([](T x) HVM_LAMBDA { return x; });
    const T sum = row.template Fold<Sum>([=](T& x) HVM_LAMBDA { return x = Exp(x - max); });
    const T scale = 1 / sum;
    if (row.fits()) {
      row.Write([=](T exponential) HVM_LAMBDA { return exponential * scale; });
    } else {
      row.Write([=](T x) HVM_LAMBDA { return Exp(x - max) * scale; });
    }
  }
};

struct LogSoftmax {
  template <typename P, typename T = typename P::Element>
  static HVM_INLINE void Run(const P&, Row<P>& row, i64) {
    const T max = row.template Fold<Greatest>([](T x) HVM_LAMBDA { return x; });
    // The maximum's own 1 is left out of the sum, where it would round the rest away.
    const T peaks = row.template Fold<Sum>([=](T x) HVM_LAMBDA { return T(x == max); });
    const T lesser =
        row.template Fold<Sum>([=](T x) HVM_LAMBDA { return Exp(x - max) * T(x != max); });
    const T log_sum = Log1p(lesser + (peaks - 1));
    row.Write([=](T x) HVM_LAMBDA { return (x - max) - log_sum; });
  }
};

// Layer norm if `kCenter`, else RMS norm.
template <bool kCenter>
struct Normalize {
  template <typename P, typename T = typename P::Element>
  static HVM_INLINE void Run(const P&, Row<P>& row, i64) {
    const auto average = [&](const auto& term)
                             HVM_LAMBDA { return row.template Fold<Sum>(term) / T(row.size()); };
    // A mean far above the spread loses digits that matter. The residue recovers them.
    const T mean = kCenter ? average([](T x) HVM_LAMBDA { return x; }) : 0;
    const T residue = kCenter ? average([=](T x) HVM_LAMBDA { return x - mean; }) : 0;
    const auto centered = [=](T x) HVM_LAMBDA { return (x - mean) - residue; };
    const T variance = average([=](T x) HVM_LAMBDA { return centered(x) * centered(x); });
    const T scale = 1 / Sqrt(variance + T(P::kEpsilon));
    row.Write([=](T x) HVM_LAMBDA { return centered(x) * scale; });
  }
};

template <typename Op>
struct Reduce {
  template <typename P, typename T = typename P::Element>
  static HVM_INLINE void Run(const P& problem, Row<P>& row, i64 index) {
    problem.Y(index)(Pack<T, 1>{row.template Consume<Op>()});
  }
};

template <typename Algorithm, typename P>
HVM_INLINE void ForRows(const P& problem, i64 block, void* scratch) {
  const i64 first = block * problem.BlockRows();
  const i64 end = first + StepSize(first, problem.BlockRows(), problem.Rows());
  for (i64 index = first; index < end; ++index) {
    Row<P> row(problem, index, scratch);
    Algorithm::Run(problem, row, index);
  }
}

}  // namespace hvm::kernel
