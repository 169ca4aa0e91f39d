// Tensors in host memory that own their elements: what the command line reads, writes and compares.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/dtype.h"

namespace hvm::cli {

// Holds every value of every element type exactly, 64-bit integers included.
using Number = long double;

// Row-major and little-endian.
struct Array {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  std::string bytes;

  int64_t size() const { return static_cast<int64_t>(bytes.size()) / ByteSize(dtype); }
};

struct NamedArray {
  std::string name;
  Array array;
};
using NamedArrays = std::vector<NamedArray>;

// Null if there is none.
const Array* Find(const NamedArrays& arrays, const std::string& name);

// Fails if a size is negative or the count overflows.
absl::StatusOr<int64_t> ByteCount(DType dtype, std::span<const int64_t> shape);
absl::StatusOr<Array> Zeros(DType dtype, std::vector<int64_t> shape);

Number Element(const Array& array, int64_t index);
// Floats are rounded. An integer must be in its type's range.
void SetElement(Array& array, int64_t index, Number value);

// Converts floats to another float type, or integers to another integer type. Fails between kinds,
// and for a value outside the new type's range.
absl::StatusOr<Array> Convert(const Array& array, DType dtype);

// Rearranges elements that lie in `order`: the axes, from the outermost to the contiguous one.
void ToRowMajor(Array& array, const std::vector<int32_t>& order);

// Where an element is, as in "[1, 2]".
std::string PositionText(const Array& array, int64_t index);
// "f32[2, 3]"
std::string TypeText(const Array& array);
// The type, then the values if they are few, else the first of them with the range and mean of all.
std::string Summary(const Array& array);

// How far an array is from the expected one. Equal infinities agree, as do two NaNs; any other
// difference that is not finite makes both errors infinite.
struct Difference {
  double relative_l2 = 0;
  double largest = 0;
};
inline constexpr Difference kInfiniteDifference = {std::numeric_limits<double>::infinity(),
                                                   std::numeric_limits<double>::infinity()};
// The arrays must have the same size.
Difference Compare(const Array& actual, const Array& expected);
// Floats may have a relative L2 error of `tolerance`. Other types must be equal.
bool IsWithin(const Difference& difference, DType dtype, double tolerance);

}  // namespace hvm::cli
