#include "compiler/weights/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "compiler/ir/evaluator/block.h"
#include "compiler/ir/graph.h"
#include "compiler/weights/grid_search.h"

namespace hvm::weights {
namespace {

// Every machine has vectors this wide.
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Octets = uint8_t __attribute__((vector_size(16)));

Floats LoadFour(const float* from) {
  Floats x;
  std::memcpy(&x, from, sizeof(x));
  return x;
}

template <typename Vector>
Octets EvenBytes(Vector a, Vector b) {
  return __builtin_shufflevector(std::bit_cast<Octets>(a), std::bit_cast<Octets>(b), 0, 2, 4, 6, 8,
                                 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

// To the nearest whole number, or the even one of two, for magnitudes below 2^22.
Ints Int8Codes(Floats x) { return __builtin_convertvector((x + 0x1.8p23F) - 0x1.8p23F, Ints); }

inline Ints Fp8Codes(Floats x) {
  const auto bits = std::bit_cast<Ints>(x);
  const Ints magnitude = bits & 0x7fffffff;
  const auto size = std::bit_cast<Floats>(magnitude);
  const Ints normal = ((magnitude + 0x7ffff + (magnitude >> 20 & 1)) >> 20) - ((127 - 7) << 3);
  return (size < 0x1p-6F ? Int8Codes(size * 0x1p9F) : normal) | (bits >> 24 & 0x80);
}

// Calls visit(index, weights) for each group. A short last one is filled up with its first weight.
template <typename Visit>
void ForEachGroup(std::span<const float> weights, Visit visit) {
  const size_t whole = weights.size() / kGroupSize;
  for (size_t i = 0; i < whole; ++i) visit(i, &weights[i * kGroupSize]);
  if (const std::span rest = weights.subspan(whole * kGroupSize); !rest.empty()) {
    std::array<float, kGroupSize> last;
    std::fill(std::ranges::copy(rest, last.begin()).out, last.end(), rest[0]);
    visit(whole, last.data());
  }
}

float LargestMagnitude(std::span<const float> weights) {
  // As integers, infinity and NaN are the largest of all. Four chains do not wait for each other.
  Ints largest[4] = {};
  ForEachGroup(weights, [&](size_t, const float* group) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kGroupSize / 4; ++i) {
      const Ints magnitude = std::bit_cast<Ints>(LoadFour(group + 4 * i)) & 0x7fffffff;
      largest[i % 4] = magnitude > largest[i % 4] ? magnitude : largest[i % 4];
    }
  });
  return std::bit_cast<float>(std::ranges::max(std::bit_cast<std::array<int32_t, 16>>(largest)));
}

template <Ints (*kCodes)(Floats)>
void RoundToBytes(std::span<const float> weights, Channel& channel) {
  ForEachGroup(weights, [&, scale = channel.scale](size_t index, const float* group) {
    const auto four = [&](size_t at) { return kCodes(LoadFour(group + at) / scale); };
    for (size_t k = 0; k < kGroupSize; k += sizeof(Octets)) {
      const Octets codes =
          EvenBytes(EvenBytes(four(k), four(k + 4)), EvenBytes(four(k + 8), four(k + 12)));
      std::memcpy(&channel.groups[index].codes[k], &codes, sizeof(codes));
    }
  });
}

float ChooseScale(float largest, const Format& format) {
  // For int4, a power of two that puts steps and offsets well inside f16's range.
  const float scale = format == kInt4   ? std::exp2(std::logb(largest) - 8)
                      : format == kInt8 ? largest / 127
                                        : largest / 448;
  return std::max(scale, std::numeric_limits<float>::min());
}

}  // namespace

Channel Quantize(std::span<const float> weights, const Format& format) {
  const float largest = LargestMagnitude(weights);
  if (!std::isfinite(largest)) {
    throw ir::GraphError("it holds an infinity or a NaN, so it cannot be quantised");
  }
  Channel channel = {.scale = ChooseScale(largest, format)};
  channel.groups.resize((weights.size() + kGroupSize - 1) / kGroupSize);
  if (format == kInt4) SearchGrids(weights, channel.scale, channel.groups);
  if (format == kInt8) RoundToBytes<Int8Codes>(weights, channel);
  if (format == kFp8) RoundToBytes<Fp8Codes>(weights, channel);
  return channel;
}

ir::ConstantPtr Quantize(const ir::ConstantPtr& matrix, const Format& format) {
  const DType dtype = matrix->type().dtype;
  const int64_t depth = matrix->type().shape[0].offset();
  // Most weights are the transposes of mapped ones, and then this copies nothing.
  const ir::ConstantPtr rows = Converted(matrix, dtype, /*transposed=*/true);
  const auto open = [=]() -> ReadChannel {
    return [=, source = rows->Read()](int64_t index) {
      const int64_t bytes = depth * ByteSize(dtype);
      const ir::Block stored(dtype, 1, static_cast<int>(depth));
      std::memcpy(stored.data(), &source.span[index * bytes], bytes);
      const ir::Block wide = Convert(stored, DType::kF32);
      return Quantize({wide.data<float>(), static_cast<size_t>(depth)}, format);
    };
  };
  return Dequantized(dtype, {format, depth, matrix->type().shape[1].offset(), open});
}

}  // namespace hvm::weights
