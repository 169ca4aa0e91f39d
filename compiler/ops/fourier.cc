#include "compiler/ops/fourier.h"

#include <bit>
#include <functional>
#include <numbers>
#include <optional>
#include <vector>

#include "compiler/ops/anchors.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/control.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::ops {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::Position;
using ir::Value;

// A pass of radix r takes r steps for each element. Small factors share a pass, up to this.
constexpr int64_t kUsualRadix = 8;
// With a greater prime factor, Bluestein's three transforms are quicker.
constexpr int64_t kMaxRadix = 61;

Expr IsRealPart(const Dim& part) { return ir::Equal(ir::Index(part), ir::Index(0)); }

// [count, 2]: exp(-2 pi i step(k) / period). The angles are exact in f64.
Value* UnitRoots(const Value* like, const Dim& count, const Dim& period,
                 const std::function<Expr(const Expr& k)>& step) {
  const auto part = [&](const auto&, const Position& at) {
    const Expr steps = ir::Call(Fn::kRem, {step(ir::Index(at[0])), ir::Index(period)});
    const Expr angle = ir::Float(-2 * std::numbers::pi, DType::kF64) *
                       ir::Cast(steps, DType::kF64) / ir::Cast(ir::Index(period), DType::kF64);
    return ir::Select(IsRealPart(at[1]), ir::Call(Fn::kCos, {angle}), ir::Call(Fn::kSin, {angle}));
  };
  Value* roots = like->graph->Define("unit_roots", {}, {like->dtype(), {count, 2}}, part);
  return roots->constant ? roots : Copy(roots);
}

// One part of the product of the numbers at these positions, which lack their last index.
Expr ComplexProduct(const ir::Operand& a, const Position& a_at, const ir::Operand& b,
                    const Position& b_at, const Dim& part) {
  const Expr crossed = a(Join(a_at, {1})) * b(Join(b_at, {1 - part}));
  return a(Join(a_at, {0})) * b(Join(b_at, {part})) +
         ir::Select(IsRealPart(part), -crossed, crossed);
}

// Each row of x [rows, n, 2] by `factors` [n, 2].
Value* MultiplyRows(Value* x, Value* factors) {
  return x->graph->Define("complex_mul", {x, factors}, x->type,
                          [](const auto& in, const Position& at) {
                            return ComplexProduct(in[0], {at[0], at[1]}, in[1], {at[1]}, at[2]);
                          });
}

// A pass of Stockham's FFT. x is [rows, f, s, 2]: the f frequencies of each of the s subsequences
// that take every s-th element. `radix` of them become one.
Value* Butterflies(Value* x, Value* twiddles, int64_t radix) {
  const Dim& known = x->dim(1);
  const Dim left = x->dim(2) / radix;
  const auto element = [&](const auto& in, const Position& at) {
    return ir::Reduce(Fn::kAdd, radix, [&](const Dim& q) {
      return ComplexProduct(in[0], {at[0], at[1] % known, at[2] + q * left}, in[1],
                            {q * at[1] % (known * radix) * left}, at[3]);
    });
  };
  return x->graph->Define("butterflies", {x, twiddles},
                          {x->dtype(), {x->dim(0), known * radix, left, 2}}, element);
}

// Nothing if n has too great a prime factor.
std::optional<std::vector<int64_t>> Radices(int64_t n) {
  std::vector<int64_t> radices;
  for (int64_t factor = 2; factor <= kMaxRadix; ++factor) {
    for (; n > 1 && n % factor == 0; n /= factor) {
      if (radices.empty() || radices.back() * factor > kUsualRadix) radices.push_back(1);
      radices.back() *= factor;
    }
  }
  return n > 1 ? std::nullopt : std::optional(radices);
}

// The length is a constant that has Radices, or else a power of two from 2 up.
Value* Stockham(Value* x) {
  const Dim& n = x->dim(1);
  Value* twiddles = UnitRoots(x, n, n, [](const Expr& k) { return k; });
  Value* y = Unsqueeze(x, {1});
  if (n.constant()) {
    const std::vector<int64_t> radices = Radices(n.offset()).value();
    for (const int64_t radix : radices) y = Butterflies(y, twiddles, radix);
  } else {
    const auto pass = [&](Region& region, const Dim&, const std::vector<Value*>& carried) {
      Value* next = Butterflies(carried[0], region.Capture(twiddles), 2);
      return Iteration{.carried = {next}, .proceed = ir::Min(next->dim(2) / 2, 1)};
    };
    y = Loop(*x->graph, ir::kUnbounded, {y}, pass).front();
  }
  return Reshape(y, x->shape());
}

Dim PowerOfTwoFrom(ir::Graph& graph, const Dim& least) {
  if (least.constant())
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least.offset())));
  Value* power =
      graph.Define("power_of_two", {}, {DType::kI64, {}}, [&](const auto&, const Position&) {
        Expr ones = ir::Index(least - 1);
        for (int bits = 1; bits < 64; bits *= 2)
          ones = ones | ir::Call(Fn::kShiftRight, {ones, ir::Index(bits)});
        return ones + ir::Index(1);
      });
  return Read(power, "fft_length", {.min = 2}, 2 * ir::Typical(least)).front();
}

// Since jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with a chirp. That can be
// padded to any length, and done by transforms of that length.
Value* Bluestein(Value* x) {
  const Dim& n = x->dim(1);
  const Dim padded = PowerOfTwoFrom(*x->graph, 2 * n);
  const auto square = [](const Expr& k) { return k * k; };
  Value* chirp = UnitRoots(x, n, 2 * n, square);
  Value* filter = UnitRoots(x, padded, 2 * n, [&](const Expr& k) {
    return -square(ir::Call(Fn::kMin, {k, ir::Index(padded) - k}));
  });
  Value* signal = Pad(MultiplyRows(x, chirp), {0, 0, 0}, {0, padded - n, 0}, ScalarLike(x, 0));
  Value* product = MultiplyRows(Stockham(signal), Squeeze(Stockham(Unsqueeze(filter, {0})), {0}));
  Value* convolved = Slice(Conjugate(Stockham(Conjugate(product))), 1, 0, n);
  return MultiplyRows(Div(convolved, Cast(FromDim(*x->graph, padded), x->dtype())), chirp);
}

}  // namespace

Value* Conjugate(Value* x) {
  return x->graph->Define("conjugate", {x}, x->type, [](const auto& in, const Position& at) {
    return ir::Select(IsRealPart(at.back()), in[0](at), -in[0](at));
  });
}

Value* Dft(Value* x, bool inverse) {
  const Dim& n = x->dim(1);
  x->graph->RequireLessEqual(1, n, "a transform needs an element");
  if (inverse) {
    return Div(Conjugate(Dft(Conjugate(x), /*inverse=*/false)),
               Cast(FromDim(*x->graph, n), x->dtype()));
  }
  return n.constant() && Radices(n.offset()) ? Stockham(x) : Bluestein(x);
}

}  // namespace hvm::ops
