#include "tools/server/kserve/tensor_data.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "absl/strings/str_join.h"
#include "schema/shape_bytes.h"

namespace hvm::server {
namespace {

// An IEEE float of two bytes.
template <int kFractionBits>
struct Half {
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = 0x8000 - kOne;
  static constexpr int kLeastExponent = 2 - (1 << (14 - kFractionBits));

  // Rounds to the nearest, and a tie to the even one.
  explicit Half(double value = 0) {
    const int exponent = std::max(std::ilogb(value), kLeastExponent);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent));
    const int magnitude = (exponent - kLeastExponent) * kOne + static_cast<int>(steps);
    bits = (std::signbit(value) ? 0x8000 : 0) | std::min(magnitude, kInfinity);
  }

  explicit operator float() const {
    const int magnitude = bits & 0x7FFF;
    const int binade = std::max(magnitude / kOne - 1, 0);
    float value = std::ldexp(static_cast<float>(magnitude - binade * kOne),
                             binade + kLeastExponent - kFractionBits);
    if (magnitude >= kInfinity) value = magnitude == kInfinity ? INFINITY : NAN;
    return bits == magnitude ? value : -value;
  }

  uint16_t bits;
};

// Empty if T cannot hold the value.
template <typename T>
std::optional<T> Convert(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is_bool()) return value.get_bool();
  } else if constexpr (std::is_integral_v<T>) {
    // To JSON, 2.0 is 2. From 2^53 on, the parser may have rounded it.
    if (value.is_double() && std::abs(value.get_double()) >= 0x1p53) return std::nullopt;
    boost::system::error_code error;
    const T integer = value.to_number<T>(error);
    if (!error) return integer;
  } else if (value.is_number()) {
    const auto rounded = static_cast<T>(value.to_number<double>());
    if (std::is_same_v<T, double> || std::isfinite(static_cast<float>(rounded))) return rounded;
  }
  return std::nullopt;
}

template <typename T>
bool AppendBytes(const Json& value, std::string& bytes) {
  const std::optional<T> element = Convert<T>(value);
  if (element) bytes.append(reinterpret_cast<const char*>(&*element), sizeof(T));
  return element.has_value();
}

template <typename T>
void AppendNumber(T value, std::string& text) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  // Most parsers would read -0 as an integer, and lose its sign.
  if (value == 0 && std::signbit(value)) {
    text += "-0.0";
    return;
  }
  std::array<char, 32> digits = {};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

template <typename T>
void AppendText(const char* bytes, std::string& text) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes, sizeof(T));
  if constexpr (std::is_same_v<T, bool>) {
    text += value ? "true" : "false";
  } else if constexpr (std::is_class_v<T>) {
    AppendNumber(static_cast<float>(value), text);
  } else {
    AppendNumber(value, text);
  }
}

struct Datatype {
  const char* name;
  size_t size;
  bool (*append_bytes)(const Json& value, std::string& bytes);
  void (*append_text)(const char* bytes, std::string& text);
};

template <typename T>
constexpr Datatype DatatypeOf(const char* name) {
  return {name, sizeof(T), AppendBytes<T>, AppendText<T>};
}

// In the order of hvm_dtype.
constexpr std::array kDatatypes = {
    DatatypeOf<bool>("BOOL"),       DatatypeOf<int8_t>("INT8"),     DatatypeOf<int16_t>("INT16"),
    DatatypeOf<int32_t>("INT32"),   DatatypeOf<int64_t>("INT64"),   DatatypeOf<uint8_t>("UINT8"),
    DatatypeOf<uint16_t>("UINT16"), DatatypeOf<uint32_t>("UINT32"), DatatypeOf<uint64_t>("UINT64"),
    DatatypeOf<Half<10>>("FP16"),   DatatypeOf<Half<7>>("BF16"),    DatatypeOf<float>("FP32"),
    DatatypeOf<double>("FP64")};

// `shape` is that of `value`, within `data`.
void ReadNested(const Field& data, const Json& value, std::span<const int64_t> shape,
                const Datatype& type, std::string& bytes) {
  if (shape.empty()) {
    if (type.append_bytes(value, bytes)) return;
    throw Field(value, absl::StrCat(data.name(), "[", bytes.size() / type.size, "]"))
        .Unexpected(absl::StrCat("a value that ", type.name, " can hold"));
  }
  const JsonArray* list = value.if_array();
  if (list == nullptr || list->size() != shape.front()) {
    throw BadField(data.name(), "has ", list != nullptr ? list->size() : 1,
                   " elements where the shape calls for ", shape.front());
  }
  for (const Json& item : *list) ReadNested(data, item, shape.subspan(1), type, bytes);
}

}  // namespace

const char* DatatypeName(hvm_dtype dtype) { return kDatatypes.at(dtype).name; }

hvm_dtype ReadDatatype(const Field& datatype) {
  std::vector<std::string> names;
  for (const Datatype& type : kDatatypes) {
    if (datatype.String() == type.name) return static_cast<hvm_dtype>(names.size());
    names.emplace_back(type.name);
  }
  throw datatype.Unexpected("one of " + absl::StrJoin(names, ", "));
}

size_t ByteCount(hvm_dtype dtype, std::span<const int64_t> shape) {
  if (const auto bytes = ShapeBytes(kDatatypes.at(dtype).size, shape)) return *bytes;
  throw Refusal(Status::kBadRequest, "the shape [" + absl::StrJoin(shape, ", ") + "] is too large");
}

std::string ReadElements(const Field& data, hvm_dtype dtype, std::span<const int64_t> shape) {
  const Datatype& type = kDatatypes.at(dtype);
  const Json& value = data.json();
  const std::array flat = {static_cast<int64_t>(ByteCount(dtype, shape) / type.size)};
  const JsonArray* list = value.if_array();
  const bool is_flat = list != nullptr && (list->empty() || !list->front().is_array());
  std::string bytes;
  ReadNested(data, value, is_flat ? flat : shape, type, bytes);
  return bytes;
}

std::string WriteElements(std::string_view bytes, hvm_dtype dtype, size_t max_bytes) {
  const Datatype& type = kDatatypes.at(dtype);
  std::string text = "[";
  for (size_t offset = 0; offset < bytes.size() && text.size() <= max_bytes; offset += type.size) {
    if (offset > 0) text += ',';
    type.append_text(&bytes[offset], text);
  }
  return text + "]";
}

}  // namespace hvm::server
