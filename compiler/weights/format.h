// How a quantised weight is held. A channel is one column of a [k, n] weight: all that is summed
// into one result. Each has an f32 scale, by which kernels multiply its sum. Runs of its weights
// may also have a grid each, which is a step and perhaps a shift:
//
//   no grids            weight = scale * code
//   Shift::kNone        weight = scale * step * code
//   Shift::kZeroPoint   weight = scale * step * (code - shift)
//   Shift::kOffset      weight = scale * (step * code + shift)
//
// Our own quantisers and every importer end in this form, and kernels unpack by its fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hvm::weights {

// The type of one stored weight: a whole number in two's complement, or a float with the usual
// bias, subnormals and no infinity.
struct Code {
  std::string_view name;
  int bits;               // 4 or 8.
  bool is_signed = true;  // Only a whole number of 4 bits may be unsigned.
  int exponent_bits = 0;  // 0 for a whole number.
  bool has_nan = false;   // As the magnitude whose bits are all set.

  float Value(uint8_t code) const;
  bool operator==(const Code&) const = default;
};

inline constexpr Code kI8 = {.name = "i8", .bits = 8};
inline constexpr Code kI4 = {.name = "i4", .bits = 4};
inline constexpr Code kU4 = {.name = "u4", .bits = 4, .is_signed = false};
inline constexpr Code kE4M3 = {.name = "e4m3", .bits = 8, .exponent_bits = 4, .has_nan = true};
inline constexpr Code kE2M1 = {.name = "e2m1", .bits = 4, .exponent_bits = 2};

// The numbers are repeated in compiler/kernels/common/weight_format.hpp.
enum class Shift : uint8_t { kNone, kZeroPoint, kOffset };

// The narrowest type that holds every step and shift exactly.
enum class GridType : uint8_t { kEitherHalf, kF16, kBF16, kF32 };

// Kernels take this many weights of a channel at a time.
inline constexpr int kGroupSize = 64;
// A grid serves at least the depth of one tensor core operation.
inline constexpr int kSmallestGrid = 16;

struct Format {
  Code code;
  int grid_size = 0;  // The weights that share a grid: 16, 32 or 64. Longer runs repeat theirs.
  GridType grid_type = GridType::kEitherHalf;
  Shift shift = Shift::kNone;

  int grids_in_group() const { return grid_size == 0 ? 0 : kGroupSize / grid_size; }
  bool operator==(const Format&) const = default;
};

// What `--quantize` offers.
inline constexpr Format kInt8 = {kI8};
inline constexpr Format kFp8 = {kE4M3};
inline constexpr Format kInt4 = {kU4, kGroupSize, GridType::kEitherHalf, Shift::kOffset};

// "int8", "fp8" or "int4" for those, and the like of "u4_g32_f16_zp" for any other. Tuning records
// hold it, and no two formats share one.
std::string Name(const Format& format);
// One of those three.
std::optional<Format> FindFormat(std::string_view name);

}  // namespace hvm::weights
