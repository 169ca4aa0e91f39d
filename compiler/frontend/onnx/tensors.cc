#include "compiler/frontend/onnx/tensors.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/graph.h"
#include "schema/shape_bytes.h"

namespace hvm::onnx {
namespace {

struct KnownType {
  const char* name = nullptr;
  std::optional<DType> dtype;
  std::optional<weights::Code> code;  // For a type of four bits.
};

// In the order of ONNX's numbers.
constexpr auto kTypes = std::to_array<KnownType>({
    {"undefined"},
    {"float", DType::kF32},
    {"uint8", DType::kU8},
    {"int8", DType::kI8},
    {"uint16", DType::kU16},
    {"int16", DType::kI16},
    {"int32", DType::kI32},
    {"int64", DType::kI64},
    {"string"},
    {"bool", DType::kBool},
    {"float16", DType::kF16},
    {"double", DType::kF64},
    {"uint32", DType::kU32},
    {"uint64", DType::kU64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::kBF16},
    {"float8e4m3fn", DType::kF8E4M3},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {.name = "uint4", .code = weights::kU4},
    {.name = "int4", .code = weights::kI4},
    {.name = "float4e2m1", .code = weights::kE2M1},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
});

int64_t SizeInBytes(const Tensor& tensor, DType dtype) {
  if (const std::optional<int64_t> size = ShapeBytes(ByteSize(dtype), tensor.dims)) return *size;
  throw ir::GraphError(
      absl::StrCat("the shape [", absl::StrJoin(tensor.dims, ", "), "] is impossible"));
}

ir::Bytes Encode(const Tensor& tensor, DType dtype) {
  std::vector<std::byte> bytes;
  const auto append = [&](const auto& number) {
    const auto whole = std::as_bytes(std::span(&number, 1));
    const size_t size = std::min<size_t>(whole.size(), ByteSize(dtype));
    bytes.insert(bytes.end(), whole.begin(), whole.begin() + size);  // Little-endian.
  };
  for (const int64_t integer : tensor.integers) append(integer);
  for (const double real : tensor.reals) {
    dtype == DType::kF64 ? append(real) : append(static_cast<float>(real));
  }
  return ir::Bytes::Own(std::move(bytes));
}

// Other runtimes take any byte but zero for true; kernels expect exactly one.
ir::Bytes ZerosAndOnes(const ir::Bytes& flags) {
  if (std::ranges::all_of(flags.span, [](std::byte flag) { return flag <= std::byte{1}; }))
    return flags;
  std::vector<std::byte> bytes;
  for (const std::byte flag : flags.span) bytes.push_back(std::min(flag, std::byte{1}));
  return ir::Bytes::Own(std::move(bytes));
}

// Two elements share a byte, the first in its low bits.
ir::Bytes SplitPairs(const ir::Bytes& pairs, int64_t count) {
  std::vector<std::byte> bytes(count);
  for (int64_t i = 0; i < count; ++i) bytes[i] = (pairs.span[i / 2] >> (i % 2 * 4)) & std::byte{15};
  return ir::Bytes::Own(std::move(bytes));
}

KnownType TypeNumbered(int64_t onnx_type) {
  return onnx_type >= 0 && onnx_type < std::ssize(kTypes) ? kTypes[onnx_type] : KnownType{};
}

auto NamingErrors(const Tensor& tensor, const auto& load) {
  try {
    return load();
  } catch (const ir::GraphError& error) {
    throw ir::GraphError(absl::StrCat("tensor '", tensor.name, "': ", error.what()));
  }
}

bool StaysInside(const std::string& location) {
  if (location.empty() || location.front() == '/') return false;
  return absl::StrCat("/", location, "/").find("/../") == std::string::npos;
}

int64_t ExternalNumber(const Tensor& tensor, const std::string& key, int64_t fallback) {
  const auto found = tensor.external.find(key);
  if (found == tensor.external.end()) return fallback;
  int64_t number = 0;
  if (absl::SimpleAtoi(found->second, &number) && number >= 0) return number;
  throw ir::GraphError(absl::StrCat("its external ", key, " '", found->second, "' is not a size"));
}

std::string Sha1Of(const ir::Bytes& file) {
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  SHA1(reinterpret_cast<const unsigned char*>(file.span.data()), file.span.size(),
       reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

}  // namespace

DType ElementType(int64_t onnx_type) {
  const auto [name, dtype, code] = TypeNumbered(onnx_type);
  if (dtype) return *dtype;
  throw ir::GraphError(
      absl::StrCat("the element type ", name != nullptr ? name : absl::StrCat("number ", onnx_type),
                   code ? " is supported only in initializers that DequantizeLinear reads"
                        : " is not supported"));
}

TensorLoader::TensorLoader(const std::string& model_path,
                           std::function<void(const std::string&)> consult)
    : folder_(model_path.substr(0, model_path.rfind('/') + 1)), consult_(std::move(consult)) {}

ir::ConstantPtr TensorLoader::Load(const Tensor& tensor) {
  return NamingErrors(tensor, [&] {
    const ir::TensorType type = {ElementType(tensor.element_type),
                                 {tensor.dims.begin(), tensor.dims.end()}};
    ir::Bytes bytes = BytesOf(tensor, type.dtype, SizeInBytes(tensor, type.dtype));
    if (type.dtype == DType::kBool) bytes = ZerosAndOnes(bytes);
    return std::make_shared<const ir::Constant>(type, std::move(bytes));
  });
}

std::optional<weights::Codes> TensorLoader::LoadCodes(const Tensor& tensor) {
  const std::optional<weights::Code> code = TypeNumbered(tensor.element_type).code;
  if (!code) return std::nullopt;
  return NamingErrors(tensor, [&] {
    const int64_t count = SizeInBytes(tensor, DType::kU8);
    const int64_t size = count / 2 + count % 2;
    const ir::Constant pairs({DType::kU8, {size}}, BytesOf(tensor, DType::kU8, size));
    const ir::TensorType type = {DType::kU8, {tensor.dims.begin(), tensor.dims.end()}};
    const auto split = [bytes = pairs.Read(), count] { return SplitPairs(bytes, count); };
    return weights::Codes{*code, std::make_shared<const ir::Constant>(type, split)};
  });
}

ir::Bytes TensorLoader::BytesOf(const Tensor& tensor, DType dtype, int64_t size) {
  if (!tensor.raw.span.empty()) return tensor.raw;
  // A tensor that was brought back inside may still say where it used to be.
  const bool is_inside =
      tensor.external.empty() || !tensor.integers.empty() || !tensor.reals.empty();
  return is_inside ? Encode(tensor, dtype) : External(tensor, size);
}

ir::Bytes TensorLoader::External(const Tensor& tensor, int64_t size) {
  const auto entry = tensor.external.find("location");
  const std::string location = entry == tensor.external.end() ? "" : entry->second;
  if (!StaysInside(location)) {
    throw ir::GraphError(absl::StrCat("its external data '", location,
                                      "' is outside the model's folder; keep the two together"));
  }
  if (!files_.contains(location)) {
    if (consult_) consult_(folder_ + location);
    ir::Bytes mapped = MapFile(folder_ + location);
    // Every tensor's checksum is that of the whole file.
    const auto sum = tensor.external.find("checksum");
    if (sum != tensor.external.end() && !sum->second.empty() &&
        !absl::EqualsIgnoreCase(Sha1Of(mapped), sum->second)) {
      throw ir::GraphError(absl::StrCat(location, " does not have the SHA-1 checksum ", sum->second,
                                        " that the model gives; download it again"));
    }
    files_.emplace(location, std::move(mapped));
  }
  const ir::Bytes& file = files_.at(location);
  const int64_t offset = ExternalNumber(tensor, "offset", 0);
  const int64_t length = ExternalNumber(tensor, "length", size);
  if (offset > std::ssize(file.span) || length > std::ssize(file.span) - offset) {
    throw ir::GraphError(absl::StrCat("it needs ", length, " bytes at ", offset, " of ", location,
                                      ", which has only ", file.span.size(),
                                      "; download it again"));
  }
  return {file.span.subspan(offset, length), file.owner};
}

}  // namespace hvm::onnx
