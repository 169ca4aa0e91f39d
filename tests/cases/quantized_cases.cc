#include "tests/cases/quantized_cases.h"

#include <array>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/weights/blocked.h"
#include "compiler/weights/quantize.h"

namespace hvm::cases {
namespace {

// Written out for each code, so as to share nothing with the compiler.
double ValueOfCode(const weights::Code& type, int code) {
  if (type == weights::kU4) return code;
  if (type == weights::kI4) return code < 8 ? code : code - 16;
  if (type == weights::kI8) return static_cast<int8_t>(code);
  if (type == weights::kE2M1) {
    return std::array{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0}.at(code % 8) * (code < 8 ? 1 : -1);
  }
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

// A weight that comes quantised, with arbitrary codes and scales.
struct Imported {
  weights::Code code;
  std::array<int64_t, 2> block;
  DType scale_type;
  bool has_zero_points = false;
};

Case ImportedLinear(std::string name, const Imported& form, std::vector<DType> dtypes,
                    const ir::Dim& m, int64_t k, int64_t n, const std::vector<Sizes>& sizes) {
  std::mt19937 random(k);
  const auto any_code = [&](const oracle::Index&) -> double {
    const int code = static_cast<int>(random() % (1 << form.code.bits));
    return form.code.has_nan && code % 128 == 127 ? 0 : code;
  };
  const auto [depth, width] = form.block;
  const oracle::Index blocks = {(k + depth - 1) / depth, (n + width - 1) / width};
  const oracle::Array codes = oracle::Tabulate({k, n}, any_code);
  const oracle::Array zeros = oracle::Tabulate(blocks, [&](const oracle::Index& at) {
    return form.has_zero_points ? ValueOfCode(form.code, static_cast<int>(any_code(at))) : 0;
  });
  // With five bits, which every type of scale holds.
  const oracle::Array scales = oracle::Tabulate(blocks, [&](const oracle::Index&) {
    return std::ldexp(1 + random() % 31, -7 - form.code.bits);
  });
  const oracle::Array weight = oracle::Tabulate({k, n}, [&](const oracle::Index& at) {
    const int64_t block = at[0] / form.block[0] * blocks[1] + at[1] / form.block[1];
    const double code = ValueOfCode(form.code, static_cast<int>(codes.values[at[0] * n + at[1]]));
    return (code - zeros.values[block]) * scales.values[block];
  });
  const auto constant = [](DType dtype, const oracle::Array& array) {
    std::vector<ir::Expr> elements;
    for (const double value : array.values) elements.push_back(ir::Float(value, DType::kF32));
    return ir::MakeConstant({dtype, {array.dim(0), array.dim(1)}}, elements);
  };
  return {std::move(name),
          std::move(dtypes),
          {{{m, k}}},
          sizes,
          [=](const Values& x) {
            const weights::BlockedMatrix matrix = {{form.code, constant(DType::kU8, codes)},
                                                   form.block,
                                                   constant(form.scale_type, scales),
                                                   constant(DType::kF32, zeros)};
            const ir::ConstantPtr floats = weights::Dequantized(x[0]->dtype(), matrix);
            if (!weights::ChannelsOf(*floats)) throw std::logic_error("it would not stay packed");
            return ops::Matmul(x[0], x[0]->graph->AddConstant(floats));
          },
          [=](const Arrays& x) { return Matmul(x[0], weight); }};
}

// Half of the bytes are at an end of their range, where a sum of two products overflows 16 bits.
Case ByteMatmul(const ir::Dim& m, int64_t k, int64_t n) {
  const auto bytes = [](int lowest) -> Fill {
    return [=](const oracle::Index&, std::mt19937& random) {
      const auto any = static_cast<int>(random() % 256);
      return lowest + (random() % 2 == 0 ? any : any % 2 * 255);
    };
  };
  return {"byte_matmul",
          {DType::kI32},
          {{{m, k}, bytes(0), false, DType::kU8}, {{k, n}, bytes(-128), true, DType::kI8}},
          {{{"m", 1}}, {{"m", 7}}},
          [](const Values& x) { return ops::Matmul(x[0], x[1]); },
          [](const Arrays& x) { return Matmul(x[0], x[1]); }};
}

}  // namespace

oracle::Array Dequantized(const oracle::Array& weight, const weights::Format& format) {
  std::vector<weights::Channel> channels;
  std::vector<float> column(weight.dim(0));
  for (int64_t n = 0; n < weight.dim(1); ++n) {
    for (int64_t k = 0; k < weight.dim(0); ++k) {
      column[k] = static_cast<float>(weight.values[k * weight.dim(1) + n]);
    }
    channels.push_back(weights::Quantize(column, format));
  }
  return oracle::Tabulate(weight.shape, [&](const oracle::Index& at) {
    const auto& [scale, groups] = channels[at[1]];
    const auto& [codes, grids] = groups[at[0] / weights::kGroupSize];
    const double code = ValueOfCode(format.code, codes.at(at[0] % weights::kGroupSize));
    return scale * (format == weights::kInt4 ? grids[0].step * code + grids[0].shift : code);
  });
}

Case QuantizedLinear(std::string name, const weights::Format& format, std::vector<DType> dtypes,
                     const ir::Dim& m, int64_t k, int64_t n, const std::vector<int64_t>& rows) {
  std::vector<Sizes> sizes;
  for (const int64_t count : rows) sizes.push_back({{"m", count}});
  return {std::move(name),
          std::move(dtypes),
          {{{m, k}}, {{k, n}, UnevenWeights(k), true}, {{m, n}}},
          std::move(sizes),
          [=](const Values& x) {
            ir::Value* weight = x[1]->graph->AddConstant(weights::Quantize(x[1]->constant, format));
            return ops::Add(ops::Matmul(x[0], weight), x[2]);
          },
          [=](const Arrays& x) { return Matmul(x[0], Dequantized(x[1], format)) + x[2]; }};
}

std::vector<Case> QuantizedCases() {
  using enum DType;
  using weights::kE2M1, weights::kE4M3, weights::kI4, weights::kU4;
  using weights::kFp8, weights::kInt4, weights::kInt8;
  const ir::Dim few = ir::Dim::Symbol("m", {0, 8}, 1);
  const std::vector<int64_t> rows = {1, 2, 3, 0, 8};
  const std::vector<Sizes> some = {{{"m", 1}}, {{"m", 7}}};
  return {
      QuantizedLinear("int8_linear", kInt8, {kF16, kBF16}, few, 1160, 72, rows),
      QuantizedLinear("fp8_linear", kFp8, {kF16, kBF16}, few, 320, 40, rows),
      QuantizedLinear("int4_linear", kInt4, {kF16, kBF16}, few, 2376, 48, rows),
      QuantizedLinear("odd_int8_linear", kInt8, {kF32}, few, 4701, 19, rows),
      QuantizedLinear("odd_fp8_linear", kFp8, {kF32}, few, 301, 19, rows),
      QuantizedLinear("odd_int4_linear", kInt4, {kF32}, few, 301, 19, rows),
      QuantizedLinear("tall_int4_linear", kInt4, {kF16}, 150, 203, 77, {150}),
      ByteMatmul(few, 1068, 70),
      // As AWQ, ONNX's int4, MXFP4 and block-scaled FP8 have them.
      ImportedLinear("zero_point_linear", {kU4, {32, 1}, kF16, true}, {kF16, kBF16}, few, 200, 24,
                     some),
      ImportedLinear("signed_int4_linear", {kI4, {16, 1}, kBF16}, {kBF16, kF32}, few, 136, 19,
                     some),
      ImportedLinear("fp4_linear", {kE2M1, {32, 1}, kBF16}, {kF16, kBF16}, few, 128, 16, some),
      ImportedLinear("tiled_fp8_linear", {kE4M3, {128, 16}, kF32}, {kBF16}, 35, 264, 40, {{}}),
  };
}

}  // namespace hvm::cases
