#include "compiler/frontend/checkpoint/noise.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "compiler/ir/evaluator/bulk.h"
#include "compiler/weights/blocked.h"

namespace hvm::hf {
namespace {

constexpr int64_t kShortPeriod = 100003;
constexpr int64_t kLongPeriod = 1000003;

// A short run of what `draw` writes, repeated. Its length is a prime, so no two rows are the same.
template <typename Draw>
ir::ConstantPtr Repeating(const std::string& name, const ir::TensorType& type, int64_t period,
                          Draw draw) {
  return std::make_shared<const ir::Constant>(type, [=] {
    const int64_t count = ir::ElementCount(type.shape).offset();
    const size_t size = ByteSize(type.dtype);
    std::seed_seq seed(name.begin(), name.end());
    std::mt19937 random(seed);
    const auto bytes = ir::AllocateLarge(count * size);
    for (int64_t i = 0; i < std::min(count, period); ++i) draw(random, &bytes[i * size]);
    for (int64_t i = period; i < count; i += period) {
      std::memcpy(&bytes[i * size], bytes.get(), std::min(period, count - i) * size);
    }
    return ir::Bytes{{bytes.get(), count * size}, bytes};
  });
}

ir::ConstantPtr Everywhere(double value, const ir::TensorType& type) {
  const ir::ConstantPtr one = ir::MakeConstant({type.dtype, {}}, {ir::Float(value)});
  return Repeating("", type, 1009, [element = one->Read()](std::mt19937&, std::byte* to) {
    std::ranges::copy(element.span, to);
  });
}

}  // namespace

ir::ConstantPtr Noise(const std::string& name, const ir::TensorType& type, float gain) {
  const bool matrix = type.shape.size() > 1;
  const float middle = matrix || name.ends_with("bias") ? 0 : 1;
  const float reach =
      matrix ? gain * std::sqrt(3.0F / static_cast<float>(type.shape.back().offset())) : 0.1F;
  // A mixture has thousands of small matrices, for which the longer run would take most of the
  // time.
  const int64_t period =
      matrix && type.shape.front().offset() < kShortPeriod ? kShortPeriod : kLongPeriod;
  return Repeating(name, type, period, [=, dtype = type.dtype](auto& random, std::byte* to) {
    const float value = std::uniform_real_distribution(middle - reach, middle + reach)(random);
    const uint16_t half = dtype == DType::kF16 ? FloatToF16(value) : FloatToBF16(value);
    std::memcpy(to, IsHalf(dtype) ? static_cast<const void*>(&half) : &value, ByteSize(dtype));
  });
}

ir::ConstantPtr QuantizedNoise(const std::string& name, const ir::TensorType& type,
                               const Scheme& scheme, DType stored, float gain) {
  const weights::Code& code = scheme.code;
  const float zero = !scheme.has_zero_points ? 0 : code.is_signed ? 1 : 8;
  // Those codes whose negatives are codes too, so that the weights' mean is 0.
  std::vector<float> values(size_t{1} << code.bits);
  for (size_t i = 0; i < values.size(); ++i) values[i] = code.Value(static_cast<uint8_t>(i)) - zero;
  std::vector<std::byte> codes;
  double squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::ranges::find(values, -values[i]) == values.end()) continue;
    codes.push_back(static_cast<std::byte>(i));
    squares += values[i] * values[i];
  }
  const auto draw = [codes](auto& random, std::byte* to) { *to = codes[random() % codes.size()]; };
  const int64_t inputs = type.shape[1].offset();
  const std::array block = {std::min(scheme.block[0], type.shape[0].offset()),
                            std::min(scheme.block[1], inputs)};
  const ir::Shape grid = {ir::CeilDiv(type.shape[0], block[0]), ir::CeilDiv(inputs, block[1])};
  return weights::Dequantized(
      type.dtype,
      {.codes = {code, Repeating(name, {DType::kU8, type.shape}, kShortPeriod, draw)},
       .block = block,
       .scales = Everywhere(1, {scheme.scale_type.value_or(stored), grid}),
       .zero_points = scheme.has_zero_points ? Everywhere(zero, {DType::kF16, grid}) : nullptr,
       .factor = gain * static_cast<float>(std::sqrt(static_cast<double>(codes.size()) / squares /
                                                     static_cast<double>(inputs)))});
}

}  // namespace hvm::hf
