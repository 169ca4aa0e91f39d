// Element types of tensors, and conversions to and from the narrow floats.
#pragma once

#include <cstdint>

namespace hvm {

// The numbers are stored in files and repeated in hvm.h: add to the end, never reorder.
enum class DType : uint8_t {
  kBool = 0,
  kI8 = 1,
  kI16 = 2,
  kI32 = 3,
  kI64 = 4,
  kU8 = 5,
  kU16 = 6,
  kU32 = 7,
  kU64 = 8,
  kF16 = 9,
  kBF16 = 10,
  kF32 = 11,
  kF64 = 12,
  kF8E4M3 = 13,  // Up to 448, with NaN but no infinity.
};
inline constexpr int kDTypeCount = 14;
// The first so many are those of hvm.h, which a function's inputs and outputs may have.
inline constexpr int kInterfaceDTypeCount = 13;

// "bool", "i8", "f16", "bf16" and so on.
const char* Name(DType dtype);
int ByteSize(DType dtype);

constexpr bool IsFloat(DType dtype) { return dtype >= DType::kF16 && dtype <= DType::kF8E4M3; }
constexpr bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
// Only stored: arithmetic on it is in f32.
constexpr bool IsNarrowFloat(DType dtype) { return IsHalf(dtype) || dtype == DType::kF8E4M3; }
constexpr bool IsSigned(DType dtype) { return dtype >= DType::kI8 && dtype <= DType::kI64; }
constexpr bool IsUnsigned(DType dtype) { return dtype >= DType::kU8 && dtype <= DType::kU64; }
constexpr bool IsInteger(DType dtype) { return IsSigned(dtype) || IsUnsigned(dtype); }

// Narrowing rounds to the nearest even value, overflows to infinity and keeps NaN.
uint16_t FloatToF16(float value);
uint16_t FloatToBF16(float value);
float F16ToFloat(uint16_t bits);
float BF16ToFloat(uint16_t bits);
// Likewise, but it saturates at 448.
uint8_t FloatToF8E4M3(float value);
float F8E4M3ToFloat(uint8_t bits);

}  // namespace hvm
