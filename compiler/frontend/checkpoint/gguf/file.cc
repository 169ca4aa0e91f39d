#include "compiler/frontend/checkpoint/gguf/file.h"

#include <bit>
#include <boost/json/value.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "compiler/frontend/checkpoint/gguf/blocks.h"
#include "compiler/frontend/checkpoint/gguf/names.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/graph.h"

namespace hvm::hf::gguf {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr uint32_t kMaxAxes = 4;
constexpr uint64_t kMaxWeights = uint64_t{1} << 40;
// Of the metadata's values in all. The largest vocabularies have about a million.
constexpr uint64_t kMaxValues = 1 << 23;
constexpr uint64_t kMaxTensors = 1 << 18;
constexpr int64_t kDefaultAlignment = 32;

class Parser {
 public:
  explicit Parser(std::string path) : path_(std::move(path)), file_(MapFile(path_)) {}

  File Parse() {
    ReadVersion();
    const auto tensor_count = Number<uint64_t>();
    if (tensor_count > kMaxTensors) Fail("it claims ", tensor_count, " tensors");
    boost::json::object values;
    for (uint64_t left = Count(); left > 0; --left) {
      const std::string key = Name();
      if (!values.emplace(key, Value(Number<uint32_t>(), true)).second)
        Fail("it has '", key, "' twice");
    }
    File file = {path_, Json::Of(std::move(values), path_)};
    std::vector<Entry> entries;
    while (entries.size() < tensor_count) entries.push_back(ReadEntry());

    const Json stated = file.metadata["general.alignment"];
    const uint64_t alignment = stated ? stated.Size() : kDefaultAlignment;
    if (!std::has_single_bit(alignment)) stated.Fail("not a power of two");
    const uint64_t data = (at_ + alignment - 1) / alignment * alignment;
    for (auto& [name, tensor, offset, size] : entries) {
      if (offset > file_.span.size() || data + offset + size > file_.span.size())
        Fail("it ends before the tensor '", name, "' does: is it cut short?");
      tensor.bytes = {file_.span.subspan(data + offset, size), file_.owner};
      if (!file.tensors.emplace(name, tensor).second) Fail("it has the tensor '", name, "' twice");
    }
    return file;
  }

 private:
  struct Entry {
    std::string name;
    StoredTensor tensor;
    uint64_t offset;  // From the start of the data.
    uint64_t size;
  };

  [[noreturn]] void Fail(const auto&... words) const {
    throw ir::GraphError(absl::StrCat("cannot read ", path_, " as GGUF: ", words...));
  }

  std::string_view Take(uint64_t size) {
    if (size > file_.span.size() - at_) Fail("it ends within its header: is it cut short?");
    return {reinterpret_cast<const char*>(file_.span.data()) + std::exchange(at_, at_ + size),
            size};
  }

  template <typename T>
  T Number() {
    T number;
    std::memcpy(&number, Take(sizeof(T)).data(), sizeof(T));
    return number;
  }

  std::string_view Text() { return Take(Number<uint64_t>()); }
  // Fit for a message. Real ones are plain ASCII.
  std::string Name() { return absl::CHexEscape(std::string(Text().substr(0, 256))); }

  uint64_t Count() {
    const auto count = Number<uint64_t>();
    if (count > values_left_) Fail("its metadata has more than ", kMaxValues, " values");
    values_left_ -= count;
    return count;
  }

  void ReadVersion() {
    const std::string_view magic = Take(kMagic.size());
    if (magic == "vers") Fail("it is a Git LFS pointer: run `git lfs pull`");
    if (magic != kMagic) Fail("it does not start with those four letters");
    const auto version = Number<uint32_t>();
    if (version != 0 && version << 8 == 0) Fail("it is big-endian");
    if (version != 2 && version != 3) Fail("its version is ", version, ", not 2 or 3");
  }

  boost::json::value Value(uint32_t type, bool may_be_list) {
    enum : uint8_t {
      kU8,
      kI8,
      kU16,
      kI16,
      kU32,
      kI32,
      kF32,
      kBool,
      kText,
      kList,
      kU64,
      kI64,
      kF64
    };
    // clang-format off
    switch (type) {
      case kU8: return int64_t{Number<uint8_t>()};
      case kI8: return int64_t{Number<int8_t>()};
      case kU16: return int64_t{Number<uint16_t>()};
      case kI16: return int64_t{Number<int16_t>()};
      case kU32: return int64_t{Number<uint32_t>()};
      case kI32: return int64_t{Number<int32_t>()};
      case kU64: case kI64: return Number<int64_t>();
      case kF32: return double{Number<float>()};
      case kF64: return Number<double>();
      case kBool: return Number<uint8_t>() != 0;
      case kText: return boost::json::string(Text());
      default: break;
    }
    // clang-format on
    if (type != kList || !may_be_list) Fail("a value of its metadata has the type ", type);
    const auto item_type = Number<uint32_t>();
    boost::json::array items;
    for (uint64_t left = Count(); left > 0; --left) items.push_back(Value(item_type, false));
    return items;
  }

  Entry ReadEntry() {
    Entry entry = {.name = Name()};
    StoredTensor& tensor = entry.tensor;
    tensor.origin = absl::StrCat("the tensor '", entry.name, "' of ", path_);
    const auto axes = Number<uint32_t>();
    if (axes == 0 || axes > kMaxAxes) Fail("the tensor '", entry.name, "' has ", axes, " axes");
    uint64_t count = 1;
    while (tensor.shape.size() < axes) {
      const auto size = Number<uint64_t>();
      if (size == 0 || size > kMaxWeights / count)
        Fail("the tensor '", entry.name, "' has an axis of ", size);
      count *= size;
      tensor.shape.insert(tensor.shape.begin(), static_cast<int64_t>(size));
    }
    const auto id = Number<uint32_t>();
    const ElementType* type = FindElementType(id);
    tensor.element = type != nullptr ? std::string(type->name) : absl::StrCat("of type ", id);
    if (type == nullptr || type->block_weights == 0) {
      throw ir::GraphError(absl::StrCat(tensor.origin, " is ", tensor.element,
                                        ", which is not supported; take another of the model's "
                                        "files, such as Q4_K_M or Q8_0"));
    }
    entry.offset = Number<uint64_t>();
    entry.size = count / type->block_weights * type->block_bytes;
    return entry;
  }

  std::string path_;
  ir::Bytes file_;
  uint64_t at_ = 0;
  uint64_t values_left_ = kMaxValues;
};

}  // namespace

bool IsFile(const std::string& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    return path.ends_with(".gguf") && !std::filesystem::is_directory(path, error);
  std::string start(kMagic.size(), ' ');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start == kMagic || path.ends_with(".gguf");
}

File Read(Source& source, const std::string& name) {
  const std::vector<std::string> names = PartNames(name);
  File whole = Parser(source.Require(names.front())).Parse();
  if (const Json count = whole.metadata["split.count"];
      count && count.Integer() > 1 && count.Integer() != std::ssize(names)) {
    count.Fail("but the file's name does not end as those of so many parts do");
  }
  for (const std::string& other : std::span(names).subspan(1)) {
    File part = Parser(source.Require(other)).Parse();
    whole.tensors.merge(part.tensors);
    if (!part.tensors.empty())
      throw ir::GraphError(part.tensors.begin()->second.origin + " is in an earlier part too");
  }
  if (const Json count = whole.metadata["split.tensors.count"];
      count && count.Integer() != std::ssize(whole.tensors)) {
    count.Fail(absl::StrCat("but the parts have ", whole.tensors.size()));
  }
  return whole;
}

}  // namespace hvm::hf::gguf
