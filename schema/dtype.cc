#include "schema/dtype.h"

#include <array>
#include <bit>
#include <cmath>

namespace hvm {
namespace {

struct Description {
  const char* name;
  int bytes;
};

constexpr std::array<Description, kDTypeCount> kDescriptions = {{
    {"bool", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"u8", 1},
    {"u16", 2},
    {"u32", 4},
    {"u64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
    {"f8e4m3", 1},
}};

constexpr uint32_t kExponentRebias = (127 - 15) << 23;

// Drops the low `bits` bits of `value`, rounding to the nearest even result.
uint32_t RoundOff(uint32_t value, int bits) {
  return (value + (1U << (bits - 1)) - 1 + ((value >> bits) & 1)) >> bits;
}

}  // namespace

const char* Name(DType dtype) { return kDescriptions.at(static_cast<size_t>(dtype)).name; }

int ByteSize(DType dtype) { return kDescriptions.at(static_cast<size_t>(dtype)).bytes; }

uint16_t FloatToF16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520.0F) return sign | 0x7c00;
  // Floats just above 0.5 are spaced as f16's subnormals are, so the addition does the rounding.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ff);
  return sign | RoundOff(std::bit_cast<uint32_t>(magnitude) - kExponentRebias, 13);
}

uint16_t FloatToBF16(float value) {
  return std::isnan(value) ? 0x7fc0 : RoundOff(std::bit_cast<uint32_t>(value), 16);
}

float F16ToFloat(uint16_t bits) {
  const uint32_t rest = bits & 0x7fffU;
  float magnitude = std::bit_cast<float>((rest << 13) + kExponentRebias);
  if (rest < 0x400) magnitude = static_cast<float>(rest) * 0x1p-24F;
  if (rest >= 0x7c00) magnitude = std::bit_cast<float>((rest << 13) | 0x7f800000);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

float BF16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint8_t FloatToF8E4M3(float value) {
  const uint32_t sign = std::signbit(value) ? 0x80 : 0;
  if (std::isnan(value)) return sign | 0x7f;
  const float magnitude = std::fmin(std::fabs(value), 448.0F);
  if (magnitude < 0x1p-6F) return sign | (std::bit_cast<uint32_t>(magnitude + 0x1p14F) & 0xf);
  return sign | RoundOff(std::bit_cast<uint32_t>(magnitude) - ((127 - 7) << 23), 20);
}

// Its exponent and mantissa are those of an f16 that is 256 times smaller.
float F8E4M3ToFloat(uint8_t bits) {
  const uint32_t rest = bits & 0x7fU;
  return 256 * F16ToFloat((bits & 0x80U) << 8 | (rest == 0x7f ? 0x7e00 : rest << 7));
}

}  // namespace hvm
