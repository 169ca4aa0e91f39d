// What softmax, the norms and the reductions need to know of a row. Each is a summary that can be
// taken of any part of the row and merged with another's:
//
//   Empty()        of no elements
//   Of(for_each)   of those that for_each(visit) passes to visit, perhaps none
//   Merge(a, b)
//   Finisher()     a function from an element to its result, except in a reduction
#pragma once

#include "compiler/kernels/cuda/intrinsics.cuh"

namespace hvm::kernel {

// The mean and the squared deviations from it.
template <typename T>
struct Moments {
  T count, mean, squares;

  HVM_INLINE static Moments Empty() { return {}; }

  template <typename ForEach>
  HVM_INLINE static Moments Of(ForEach for_each) {
    Moments m = {};
    for_each([&](T x) { m.count += 1, m.mean += x; });
    m.mean = FastDiv(m.mean, MaxNumber(m.count, T(1)));
    for_each([&](T x) { m.squares += (x - m.mean) * (x - m.mean); });
    return m;
  }

  // Welford's update, as Chan extended it to two sets.
  HVM_INLINE static Moments Merge(Moments a, Moments b) {
    const T count = a.count + b.count;
    const T share = a.count == 0 ? T(1) : FastDiv(b.count, count);
    const T delta = b.mean - a.mean;
    return {count, a.mean + delta * share,
            a.squares + b.squares + delta * (a.count * share) * delta};
  }

  struct Standardizer {
    T center, scale;

    HVM_INLINE T operator()(T x) const { return (x - center) * scale; }
  };
  HVM_INLINE Standardizer Finisher(T epsilon) const {
    return {mean, 1 / Sqrt(FastDiv(squares, count) + epsilon)};
  }
};

template <typename T>
struct MeanSquare {
  T count, squares;

  HVM_INLINE static MeanSquare Empty() { return {}; }

  template <typename ForEach>
  HVM_INLINE static MeanSquare Of(ForEach for_each) {
    MeanSquare m = {};
    for_each([&](T x) { m = Merge(m, {1, x * x}); });
    return m;
  }

  HVM_INLINE static MeanSquare Merge(MeanSquare a, MeanSquare b) {
    return {a.count + b.count, a.squares + b.squares};
  }

  HVM_INLINE auto Finisher(T epsilon) const {
    return [scale = 1 / Sqrt(FastDiv(squares, count) + epsilon)](T x) { return x * scale; };
  }
};

// The maximum, and the sum of the exponentials relative to it.
template <typename T>
struct Exponentials {
  T maximum, sum;

  HVM_INLINE static Exponentials Empty() { return {T(-Infinity()), 0}; }

  // A part with nothing but -inf must not spoil the sum.
  HVM_INLINE static T Shift(T maximum) { return maximum == T(-Infinity()) ? T(0) : maximum; }

  template <typename ForEach>
  HVM_INLINE static Exponentials Of(ForEach for_each) {
    Exponentials e = Empty();
    for_each([&](T x) { e.maximum = MaxNumber(e.maximum, x); });
    for_each([&](T x) { e.sum += FastExp(x - Shift(e.maximum)); });
    return e;
  }

  HVM_INLINE static Exponentials Merge(Exponentials a, Exponentials b) {
    const T maximum = MaxNumber(a.maximum, b.maximum);
    return {maximum, a.sum * FastExp(a.maximum - Shift(maximum)) +
                         b.sum * FastExp(b.maximum - Shift(maximum))};
  }

  HVM_INLINE auto Finisher(T) const {
    return [shift = maximum, scale = 1 / sum](T x) { return FastExp(x - shift) * scale; };
  }
};

// The same for log-softmax. The sum leaves out the maximum's own 1, which would round the rest
// away.
template <typename T>
struct LogExponentials {
  T maximum, rest;

  HVM_INLINE static LogExponentials Empty() { return {T(-Infinity()), -1}; }

  template <typename ForEach>
  HVM_INLINE static LogExponentials Of(ForEach for_each) {
    T maximum = T(-Infinity());
    for_each([&](T x) { maximum = MaxNumber(maximum, x); });
    T ties = -1;
    T lesser = 0;
    for_each([&](T x) {
      ties += T(x == maximum);
      lesser += x == maximum ? T(0) : FastExp(x - maximum);
    });
    return {maximum, ties + lesser};
  }

  HVM_INLINE static LogExponentials Merge(LogExponentials a, LogExponentials b) {
    const LogExponentials high = a.maximum < b.maximum ? b : a;
    const LogExponentials low = a.maximum < b.maximum ? a : b;
    const T ratio = FastExp(low.maximum - Exponentials<T>::Shift(high.maximum));
    return {high.maximum, high.rest + (1 + low.rest) * ratio};
  }

  HVM_INLINE auto Finisher(T) const {
    return [shift = maximum, log_sum = Log1p(rest)](T x) { return x - shift - log_sum; };
  }
};

enum class Combine { kAdd, kMul, kMin, kMax };

template <typename T, Combine kCombine>
struct alignas(sizeof(T) < 4 ? 4 : sizeof(T)) Total {
  T value;

  HVM_INLINE static Total Empty() {
    if constexpr (kCombine == Combine::kMin) return {Cast<T>(Infinity())};
    if constexpr (kCombine == Combine::kMax) return {Cast<T>(-Infinity())};
    return {T(kCombine == Combine::kMul)};
  }

  template <typename ForEach>
  HVM_INLINE static Total Of(ForEach for_each) {
    Total total = Empty();
    for_each([&](T x) { total = Merge(total, {x}); });
    return total;
  }

  HVM_INLINE static Total Merge(Total a, Total b) {
    if constexpr (kCombine == Combine::kMin) return {Min(a.value, b.value)};
    if constexpr (kCombine == Combine::kMax) return {Max(a.value, b.value)};
    return {kCombine == Combine::kMul ? Mul(a.value, b.value) : Add(a.value, b.value)};
  }
};

}  // namespace hvm::kernel
