#include "tools/cli/tensors/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "schema/base/status.h"

namespace hvm::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr char kMagic[] = "\x93NUMPY";
constexpr size_t kVersionOffset = 6;
constexpr size_t kLengthOffset = 8;
constexpr size_t kDataAlignment = 64;
constexpr int64_t kMaxAxes = 64;  // NumPy's.

// NumPy's name for each DType, without the byte order.
constexpr std::array<const char*, kDTypeCount> kTypeCodes = {
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8", "V1"};

struct Header {
  DType dtype = DType::kF32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

// The header is a Python dictionary with three keys. This is its text from `key`'s value onwards.
absl::string_view FromValueOf(absl::string_view dictionary, const char* key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  if (colon == absl::string_view::npos) return {};
  return absl::StripLeadingAsciiWhitespace(dictionary.substr(colon + 1));
}

// The text between `open`, which must come first, and the next `close`.
std::optional<absl::string_view> Enclosed(absl::string_view text, char open, char close) {
  const size_t end = text.find(close, 1);
  if (end == absl::string_view::npos || text[0] != open) return std::nullopt;
  return text.substr(1, end - 1);
}

absl::Status ParseType(absl::string_view value, Header& header) {
  const char quote = absl::StartsWith(value, "\"") ? '"' : '\'';
  const absl::string_view type = Enclosed(value, quote, quote).value_or("a structured type");
  const absl::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto found = std::find(kTypeCodes.begin(), kTypeCodes.end(), code);
  if (found - kTypeCodes.begin() >= kInterfaceDTypeCount) {
    return absl::InvalidArgumentError(
        absl::StrCat("its elements are of NumPy type '", type,
                     "'; save a plain array of bools, integers or floats of up to 64 bits"));
  }
  header.dtype = static_cast<DType>(found - kTypeCodes.begin());
  header.big_endian = type[0] == '>';
  return absl::OkStatus();
}

absl::StatusOr<Header> ParseHeader(absl::string_view text) {
  const absl::Status damaged = absl::InvalidArgumentError(
      "its .npy header is damaged: expected a valid descr, fortran_order and shape");
  const absl::string_view type = FromValueOf(text, "descr");
  const absl::string_view order = FromValueOf(text, "fortran_order");
  const std::optional<absl::string_view> shape = Enclosed(FromValueOf(text, "shape"), '(', ')');
  Header header{.fortran_order = absl::StartsWith(order, "True")};
  if (type.empty() || !shape || !(header.fortran_order || absl::StartsWith(order, "False"))) {
    return damaged;
  }
  HVM_RETURN_IF_ERROR(ParseType(type, header));
  const auto sizes = absl::StrSplit(*shape, ',', absl::SkipWhitespace());
  if (const int64_t axes = std::distance(sizes.begin(), sizes.end()); axes > kMaxAxes) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", axes, " axes, but the limit is ", kMaxAxes));
  }
  for (const absl::string_view size : sizes) {
    // Python 2 wrote long integers as `3L`.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &header.shape.emplace_back()))
      return damaged;
  }
  return header;
}

void SwapByteOrder(Array& array) {
  const int width = ByteSize(array.dtype);
  for (auto element = array.bytes.begin(); element != array.bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
}

void ColumnToRowMajor(Array& array) {
  std::vector<int32_t> order(array.shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  ToRowMajor(array, order);
}

}  // namespace

bool HasNpyMagic(const std::string& bytes) { return bytes.starts_with(kMagic); }

absl::StatusOr<Array> DecodeNpy(std::string bytes) {
  if (!HasNpyMagic(bytes)) {
    return absl::InvalidArgumentError("it is not in .npy format; write it with numpy.save");
  }
  const absl::Status truncated = absl::InvalidArgumentError("it is truncated inside its header");
  uint32_t length = 0;
  if (bytes.size() < kLengthOffset + sizeof(length)) return truncated;
  const int version = static_cast<uint8_t>(bytes[kVersionOffset]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(
        absl::StrCat("it is in version ", version, " of the .npy format; expected 1, 2 or 3"));
  }
  const size_t length_width = version == 1 ? 2 : 4;
  const size_t start = kLengthOffset + length_width;
  std::memcpy(&length, &bytes[kLengthOffset], length_width);
  if (bytes.size() - start < length) return truncated;
  HVM_ASSIGN_OR_RETURN(Header header, ParseHeader(absl::string_view(bytes).substr(start, length)));
  HVM_ASSIGN_OR_RETURN(const int64_t count, ByteCount(header.dtype, header.shape));

  bytes.erase(0, start + length);
  Array array{header.dtype, std::move(header.shape), std::move(bytes)};
  if (array.bytes.size() != count) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it is truncated or damaged: it has %d bytes of data, but %s takes %d",
                        array.bytes.size(), TypeText(array), count));
  }
  if (header.big_endian) SwapByteOrder(array);
  if (header.fortran_order) ColumnToRowMajor(array);
  if (array.dtype == DType::kBool) {
    // NumPy takes any byte but zero for true; kernels expect exactly one.
    for (char& byte : array.bytes) byte = byte != 0 ? 1 : 0;
  }
  return array;
}

std::string EncodeNpy(const Array& array) {
  std::string header =
      absl::StrFormat("{'descr': '<%s', 'fortran_order': False, 'shape': (%s%s), }",
                      kTypeCodes[static_cast<int>(array.dtype)], absl::StrJoin(array.shape, ", "),
                      array.shape.size() == 1 ? "," : "");
  const size_t end = kLengthOffset + 2 + header.size() + 1;
  header.append(-end % kDataAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  return absl::StrCat(kMagic, version_and_length, header, array.bytes);
}

}  // namespace hvm::cli
