#include "tests/cases/quantized_cases.h"

#include <cmath>
#include <utility>

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/weights/quantize.h"

namespace hvm::cases {
namespace {

double ValueOfCode(const ir::QuantizedGroup& group, int64_t index, ir::Encoding encoding) {
  const uint8_t code = group.codes.at(index);
  if (encoding == ir::Encoding::kInt8) return static_cast<int8_t>(code);
  if (encoding == ir::Encoding::kInt4) return double{group.step} * code + group.offset;
  const int exponent = code / 8 % 16;
  const double size =
      exponent == 0 ? std::ldexp(code % 8, -9) : std::ldexp(8 + code % 8, exponent - 10);
  return code < 128 ? size : -size;
}

// Channels and groups differ in their spread, so that a scale in the wrong place shows.
Fill UnevenWeights(int64_t k) {
  return [=](const oracle::Index& at, std::mt19937& random) {
    const auto spread = static_cast<double>((1 + at[1] % 3) * (1 + (at[0] / 64 + at[1] / 5) % 3));
    return Normal(0, spread / 4 / std::sqrt(k))(at, random);
  };
}

}  // namespace

oracle::Array Dequantized(const oracle::Array& weight, ir::Encoding encoding) {
  std::vector<ir::QuantizedChannel> channels;
  std::vector<float> column(weight.dim(0));
  for (int64_t n = 0; n < weight.dim(1); ++n) {
    for (int64_t k = 0; k < weight.dim(0); ++k) {
      column[k] = static_cast<float>(weight.values[k * weight.dim(1) + n]);
    }
    channels.push_back(ir::Quantize(column, encoding));
  }
  return oracle::Tabulate(weight.shape, [&](const oracle::Index& at) {
    const auto& [scale, groups] = channels[at[1]];
    return scale * ValueOfCode(groups[at[0] / ir::kGroupSize], at[0] % ir::kGroupSize, encoding);
  });
}

Case QuantizedLinear(std::string name, ir::Encoding encoding, std::vector<DType> dtypes,
                     const ir::Dim& m, int64_t k, int64_t n, const std::vector<int64_t>& rows) {
  std::vector<Sizes> sizes;
  for (const int64_t count : rows) sizes.push_back({{"m", count}});
  return {std::move(name),
          std::move(dtypes),
          {{{m, k}}, {{k, n}, UnevenWeights(k), true}, {{m, n}}},
          std::move(sizes),
          [=](const Values& x) {
            ir::Value* product = ops::Matmul(x[0], x[1]);
            ir::SetEncoding(*product->producer, encoding);
            return ops::Add(product, x[2]);
          },
          [=](const Arrays& x) { return Matmul(x[0], Dequantized(x[1], encoding)) + x[2]; }};
}

std::vector<Case> QuantizedCases() {
  using enum DType;
  using enum ir::Encoding;
  const ir::Dim few = ir::Dim::Symbol("m", {0, 8}, 1);
  const std::vector<int64_t> rows = {1, 2, 3, 0, 8};
  return {
      QuantizedLinear("int8_linear", kInt8, {kF16, kBF16}, few, 1160, 72, rows),
      QuantizedLinear("fp8_linear", kFp8, {kF16, kBF16}, few, 320, 40, rows),
      QuantizedLinear("int4_linear", kInt4, {kF16, kBF16}, few, 2376, 48, rows),
      QuantizedLinear("odd_int8_linear", kInt8, {kF32}, few, 4701, 19, rows),
      QuantizedLinear("odd_fp8_linear", kFp8, {kF32}, few, 301, 19, rows),
      QuantizedLinear("odd_int4_linear", kInt4, {kF32}, few, 301, 19, rows),
      QuantizedLinear("tall_int4_linear", kInt4, {kF16}, 150, 203, 77, {150}),
  };
}

}  // namespace hvm::cases
