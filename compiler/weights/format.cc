#include "compiler/weights/format.h"

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"

namespace hvm::weights {
namespace {

constexpr auto kOffered = std::to_array<std::pair<std::string_view, Format>>(
    {{"int8", kInt8}, {"fp8", kFp8}, {"int4", kInt4}});

}  // namespace

float Code::Value(uint8_t code) const {
  const int sign_bit = 1 << (bits - 1);
  const bool negative = is_signed && (code & sign_bit) != 0;
  if (exponent_bits == 0) return static_cast<float>(negative ? code - 2 * sign_bit : code);

  const int magnitude = code % sign_bit;
  if (has_nan && magnitude == sign_bit - 1) return std::numeric_limits<float>::quiet_NaN();
  const int mantissa_bits = bits - 1 - exponent_bits;
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int exponent = magnitude >> mantissa_bits;
  // A subnormal has no leading one, and the exponent of the least normal.
  const int binades = exponent == 0 ? 0 : exponent - 1;
  const auto significand = static_cast<float>(magnitude - (binades << mantissa_bits));
  return std::ldexp(negative ? -significand : significand, binades + 1 - bias - mantissa_bits);
}

std::string Name(const Format& format) {
  for (const auto& [name, offered] : kOffered) {
    if (offered == format) return std::string(name);
  }
  std::string name(format.code.name);
  if (format.grid_size == 0) return name;
  constexpr std::array kTypes = {"half", "f16", "bf16", "f32"};
  constexpr std::array kShifts = {"", "_zp", "_offset"};
  return absl::StrCat(name, "_g", format.grid_size, "_",
                      kTypes.at(static_cast<size_t>(format.grid_type)),
                      kShifts.at(static_cast<size_t>(format.shift)));
}

std::optional<Format> FindFormat(std::string_view name) {
  for (const auto& [offered, format] : kOffered) {
    if (offered == name) return format;
  }
  return std::nullopt;
}

}  // namespace hvm::weights
