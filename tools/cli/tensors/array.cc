#include "tools/cli/tensors/array.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "schema/base/status.h"
#include "schema/shape_bytes.h"

namespace hvm::cli {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

constexpr int64_t kValuesShown = 10;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Calls `visit` with a zero of the C++ type that stores `dtype`: its bits, for a narrow float.
template <typename Visitor>
auto WithStorage(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::kI8:
      return visit(int8_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kI64:
      return visit(int64_t{});
    case DType::kBool:
    case DType::kU8:
    case DType::kF8E4M3:
      return visit(uint8_t{});
    case DType::kF16:
    case DType::kBF16:
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kU64:
      return visit(uint64_t{});
    case DType::kF32:
      return visit(float{});
    case DType::kF64:
      break;
  }
  return visit(double{});
}

bool Fits(Number value, DType dtype) {
  if (!std::isfinite(value)) return true;
  if (dtype == DType::kF16) return std::isfinite(F16ToFloat(FloatToF16(value)));
  if (dtype == DType::kBF16) return std::isfinite(BF16ToFloat(FloatToBF16(value)));
  return WithStorage(dtype, [&]<typename T>(T) {
    return value >= std::numeric_limits<T>::lowest() && value <= std::numeric_limits<T>::max();
  });
}

std::string ValueText(Number value, DType dtype) {
  if (dtype == DType::kBool) return value != 0 ? "true" : "false";
  return IsFloat(dtype) ? absl::StrFormat("%.6g", value) : absl::StrFormat("%.0f", value);
}

std::string Statistics(const Array& array) {
  Number low = kInfinity;
  Number high = -kInfinity;
  Number sum = 0;
  int64_t nans = 0;
  for (int64_t i = 0; i < array.size(); ++i) {
    const Number value = Element(array, i);
    if (std::isnan(value)) {
      ++nans;
      continue;
    }
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
  }
  if (nans == array.size()) return "all NaN";
  return absl::StrFormat("min %s, max %s, mean %.6g%s", ValueText(low, array.dtype),
                         ValueText(high, array.dtype), sum / (array.size() - nans),
                         nans > 0 ? absl::StrCat(", ", nans, " NaN") : "");
}

}  // namespace

const Array* Find(const NamedArrays& arrays, const std::string& name) {
  const auto found = std::ranges::find(arrays, name, &NamedArray::name);
  return found == arrays.end() ? nullptr : &found->array;
}

absl::StatusOr<int64_t> ByteCount(DType dtype, std::span<const int64_t> shape) {
  if (const std::optional<int64_t> count = ShapeBytes(ByteSize(dtype), shape)) return *count;
  return absl::InvalidArgumentError(
      absl::StrCat("no tensor can have the shape [", absl::StrJoin(shape, ", "), "]"));
}

absl::StatusOr<Array> Zeros(DType dtype, std::vector<int64_t> shape) {
  HVM_ASSIGN_OR_RETURN(const int64_t count, ByteCount(dtype, shape));
  return Array{dtype, std::move(shape), std::string(count, '\0')};
}

Number Element(const Array& array, int64_t index) {
  const Number stored = WithStorage(array.dtype, [&](auto value) -> Number {
    std::memcpy(&value, &array.bytes[index * sizeof(value)], sizeof(value));
    return value;
  });
  if (array.dtype == DType::kF16) return F16ToFloat(stored);
  if (array.dtype == DType::kBF16) return BF16ToFloat(stored);
  if (array.dtype == DType::kF8E4M3) return F8E4M3ToFloat(stored);
  return stored;
}

void SetElement(Array& array, int64_t index, Number value) {
  if (array.dtype == DType::kF16) value = FloatToF16(value);
  if (array.dtype == DType::kBF16) value = FloatToBF16(value);
  WithStorage(array.dtype, [&]<typename T>(T) {
    const auto stored = static_cast<T>(value);
    std::memcpy(&array.bytes[index * sizeof(T)], &stored, sizeof(T));
  });
}

absl::StatusOr<Array> Convert(const Array& array, DType dtype) {
  if (IsFloat(array.dtype) != IsFloat(dtype) || IsInteger(array.dtype) != IsInteger(dtype)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s is a different kind of number from %s; save the array as %s",
                        Name(array.dtype), Name(dtype), Name(dtype)));
  }
  HVM_ASSIGN_OR_RETURN(Array result, Zeros(dtype, array.shape));
  for (int64_t i = 0; i < array.size(); ++i) {
    const Number value = Element(array, i);
    if (!Fits(value, dtype)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("element %d is %s, which does not fit in %s", i,
                          ValueText(value, array.dtype), Name(dtype)));
    }
    SetElement(result, i, value);
  }
  return result;
}

void ToRowMajor(Array& array, const std::vector<int32_t>& order) {
  if (std::ranges::is_sorted(order)) return;
  std::vector<int64_t> strides(array.shape.size(), 1);
  for (size_t axis = strides.size() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * array.shape[axis];
  }
  const int width = ByteSize(array.dtype);
  std::string reordered(array.bytes.size(), '\0');
  for (int64_t from = 0; from < array.size(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int32_t axis : std::views::reverse(order)) {
      to += rest % array.shape[axis] * strides[axis];
      rest /= array.shape[axis];
    }
    std::memcpy(&reordered[to * width], &array.bytes[from * width], width);
  }
  array.bytes = std::move(reordered);
}

std::string PositionText(const Array& array, int64_t index) {
  std::vector<int64_t> position(array.shape.size());
  for (size_t axis = position.size(); axis-- > 0; index /= array.shape[axis]) {
    position[axis] = index % array.shape[axis];
  }
  return absl::StrCat("[", absl::StrJoin(position, ", "), "]");
}

std::string TypeText(const Array& array) {
  return absl::StrCat(Name(array.dtype), "[", absl::StrJoin(array.shape, ", "), "]");
}

std::string Summary(const Array& array) {
  std::string text = TypeText(array);
  for (int64_t i = 0; i < std::min(array.size(), kValuesShown); ++i) {
    absl::StrAppend(&text, i == 0 ? " = " : " ", ValueText(Element(array, i), array.dtype));
  }
  if (array.size() > kValuesShown) absl::StrAppend(&text, " ... (", Statistics(array), ")");
  return text;
}

Difference Compare(const Array& actual, const Array& expected) {
  Number error_squares = 0;
  Number expected_squares = 0;
  Number largest = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const Number got = Element(actual, i);
    const Number want = Element(expected, i);
    if (!std::isfinite(got) || !std::isfinite(want)) {
      if (got == want || (std::isnan(got) && std::isnan(want))) continue;
      return kInfiniteDifference;
    }
    error_squares += (got - want) * (got - want);
    expected_squares += want * want;
    largest = std::max(largest, std::abs(got - want));
  }
  if (largest == 0) return {};
  return {static_cast<double>(std::sqrt(error_squares / expected_squares)),
          static_cast<double>(largest)};
}

bool IsWithin(const Difference& difference, DType dtype, double tolerance) {
  return IsFloat(dtype) ? difference.relative_l2 <= tolerance : difference.largest == 0;
}

}  // namespace hvm::cli
