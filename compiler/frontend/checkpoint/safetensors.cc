#include "compiler/frontend/checkpoint/safetensors.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // As in the safetensors library.

std::map<std::string, StoredTensor> ReadShard(const std::string& path) {
  const ir::Bytes file = MapFile(path);
  const std::string_view text(reinterpret_cast<const char*>(file.span.data()), file.span.size());
  if (text.starts_with("version https://git-lfs")) {
    throw ir::GraphError(path + " is a Git LFS pointer, not the weights: run `git lfs pull`");
  }
  uint64_t length = 0;
  if (text.size() >= sizeof(length)) std::memcpy(&length, text.data(), sizeof(length));
  if (length == 0 || length > text.size() - sizeof(length)) {
    throw ir::GraphError(path + " is not a safetensors file, or is cut short");
  }
  if (length > kMaxHeaderBytes) {
    throw ir::GraphError(absl::StrCat("the header of ", path, " has ", length,
                                      " bytes, but the limit is ", kMaxHeaderBytes));
  }
  const Json header = Json::Parse(text.substr(sizeof(length), length), "the header of " + path);
  const std::span data = file.span.subspan(sizeof(length) + length);
  std::map<std::string, StoredTensor> tensors;
  for (const std::string& name : header.Keys()) {
    if (name == "__metadata__") continue;
    const Json offsets = header[name]["data_offsets"];
    const std::vector<Json> ends = offsets.Items();
    if (ends.size() != 2 || ends[0].Integer() < 0 || ends[0].Integer() > ends[1].Integer() ||
        ends[1].Integer() > std::ssize(data)) {
      offsets.Fail(
          absl::StrCat("but the file has ", data.size(), " bytes of data: is it cut short?"));
    }
    StoredTensor& tensor = tensors[name];
    tensor.origin = absl::StrCat("the tensor '", name, "' of ", path);
    tensor.element = header[name]["dtype"].Text();
    for (const Json& size : header[name]["shape"].Items())
      tensor.shape.emplace_back(size.Integer());
    tensor.bytes = {data.first(ends[1].Integer()).subspan(ends[0].Integer()), file.owner};
  }
  return tensors;
}

}  // namespace

std::optional<DType> StoredTensor::float_type() const {
  if (element == "F32") return DType::kF32;
  if (element == "F16") return DType::kF16;
  return element == "BF16" ? std::optional(DType::kBF16) : std::nullopt;
}

ir::ConstantPtr StoredTensor::AsConstant(const ir::Shape& expected) const {
  const std::optional<DType> dtype = float_type();
  if (!dtype) {
    throw ir::GraphError(origin + " is " + element + "; only F32, F16 and BF16 are supported");
  }
  return As(element, {*dtype, expected});
}

ir::ConstantPtr StoredTensor::As(const std::string& expected, const ir::TensorType& type) const {
  if (element != expected)
    throw ir::GraphError(absl::StrCat(origin, " is ", element, ", but should be ", expected));
  RequireShape(type.shape);
  if (ir::ElementCount(shape) * ByteSize(type.dtype) != std::ssize(bytes.span)) {
    throw ir::GraphError(
        absl::StrCat(origin, " has ", bytes.span.size(), " bytes, which does not suit its shape"));
  }
  return std::make_shared<const ir::Constant>(type, bytes);
}

void StoredTensor::RequireShape(const ir::Shape& expected) const {
  if (shape == expected) return;
  throw ir::GraphError(absl::StrCat(origin, " is ", ir::ToString(shape),
                                    ", but config.json implies ", ir::ToString(expected)));
}

StoredTensor StoredTensor::Part(int64_t index, int64_t count) const {
  if (shape.empty() || shape[0] != count || bytes.span.size() % count != 0) {
    throw ir::GraphError(absl::StrCat(origin, " is ", ir::ToString(shape),
                                      ", but config.json implies a stack of ", count));
  }
  const size_t size = bytes.span.size() / count;
  return {"each part of " + origin,
          element,
          {shape.begin() + 1, shape.end()},
          {bytes.span.subspan(index * size, size), bytes.owner}};
}

std::map<std::string, StoredTensor> ReadSafetensors(Source& source, const std::string& file) {
  if (!file.ends_with(".index.json")) return ReadShard(source.Require(file));
  const Json index = source.Read(file)["weight_map"];
  if (!index) index.Fail("not an object");
  std::map<std::string, std::map<std::string, StoredTensor>> shards;
  std::map<std::string, StoredTensor> tensors;
  for (const std::string& name : index.Keys()) {
    const std::string shard = source.FileName(index[name]);
    if (!shards.contains(shard)) shards[shard] = ReadShard(source.Require(shard));
    if (!shards[shard].contains(name)) index[name].Fail("which does not hold that tensor");
    tensors[name] = shards[shard][name];
  }
  return tensors;
}

}  // namespace hvm::hf
