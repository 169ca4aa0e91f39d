#include "bench/sample_run.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <random>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "schema/dtype.h"

namespace hvm::bench {
namespace {

// A prime. Larger tensors repeat their first elements, which is far quicker than drawing them all.
constexpr size_t kPeriod = 1000003;

std::map<std::string, int64_t> ParseDims(const Model& model, const std::string& dims) {
  std::map<std::string, int64_t> sizes;
  for (const SymbolInfo& symbol : model.symbols()) sizes[symbol.name] = symbol.typical;
  for (const auto& setting : absl::StrSplit(dims, ',', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(setting, '=');
    if (!sizes.contains(parts.first) || !absl::SimpleAtoi(parts.second, &sizes[parts.first]) ||
        sizes[parts.first] < 0) {
      throw Error(HVM_ERROR_INVALID_ARGUMENT,
                  "'" + std::string(setting) + "' is not NAME=N for one of the model's symbols");
    }
  }
  return sizes;
}

size_t ByteCount(const Tensor& tensor) {
  size_t bytes = ByteSize(static_cast<DType>(tensor.dtype));
  for (const int64_t size : tensor.shape) bytes *= size;
  return bytes;
}

// The element is in the low bytes.
uint64_t SampleBits(hvm_dtype dtype, std::mt19937& random) {
  const float value = std::uniform_real_distribution<float>(-1, 1)(random);
  switch (dtype) {
    case HVM_F16:
      return FloatToF16(value);
    case HVM_BF16:
      return FloatToBF16(value);
    case HVM_F32:
      return std::bit_cast<uint32_t>(value);
    case HVM_F64:
      return std::bit_cast<uint64_t>(static_cast<double>(value));
    default:
      return value > 0 ? 1 : 0;
  }
}

}  // namespace

Tensors SampleInputs(const Model& model, const std::string& dims, unsigned seed,
                     hvm_memory memory) {
  const std::map<std::string, int64_t> sizes = ParseDims(model, dims);
  std::mt19937 random(seed);
  std::vector<Tensor> inputs;
  std::vector<std::vector<char>> storage;
  for (const TensorInfo& info : model.inputs()) {
    Tensor& input = inputs.emplace_back(Tensor{info.name, info.dtype, info.shape});
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] >= 0) continue;
      if (!sizes.contains(info.dims[axis])) {
        throw Error(HVM_ERROR_UNSUPPORTED, "input '" + info.name + "' has the dimension " +
                                               info.dims[axis] + ", which is not a plain symbol");
      }
      input.shape[axis] = sizes.at(info.dims[axis]);
    }
    std::vector<char>& bytes = storage.emplace_back(ByteCount(input));
    const size_t element = ByteSize(static_cast<DType>(input.dtype));
    const size_t drawn = std::min(bytes.size(), kPeriod * element);
    for (size_t at = 0; at < drawn; at += element) {
      const uint64_t bits = SampleBits(input.dtype, random);
      std::memcpy(&bytes[at], &bits, element);
    }
    for (size_t at = drawn; at < bytes.size(); at += drawn) {
      std::memcpy(&bytes[at], bytes.data(), std::min(drawn, bytes.size() - at));
    }
    input.data = bytes.data();
  }
  return model.Copy(inputs, memory);
}

std::string Contents(const Model& model, const std::vector<Tensor>& tensors) {
  std::string bytes;
  for (const Tensor& copy : model.Copy(tensors, HVM_HOST)) {
    bytes.append(static_cast<const char*>(copy.data), ByteCount(copy));
  }
  return bytes;
}

}  // namespace hvm::bench
