// The field numbers here are those of onnx.proto, where they never change.
#include "compiler/frontend/onnx/model.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "compiler/frontend/mapped_file.h"
#include "compiler/frontend/onnx/node_order.h"
#include "compiler/frontend/onnx/tensors.h"
#include "compiler/frontend/onnx/wire.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/limits.h"

namespace hvm::onnx {
namespace {

using Fields = std::vector<Field>;

// Names, attributes, dimensions and the like, which take far more memory than they do in the file.
constexpr int64_t kMaxEntries = 4'000'000;

// The last field of a number, which is the one that counts, or an empty one.
Field Find(const Fields& fields, int number) {
  Field found;
  for (const Field& field : fields) {
    if (field.number() == number) found = field;
  }
  return found;
}

std::string DomainOf(const Field& field) { return field.text() == "ai.onnx" ? "" : field.text(); }

std::string Qualified(const std::string& domain, const std::string& name) {
  return domain.empty() ? name : domain + "." + name;
}

void AddOpset(const Fields& fields, Opsets& opsets) {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
  opsets[DomainOf(Find(fields, kDomain))] = Find(fields, kVersion).integer();
}

Dimension ParseDimension(const Fields& fields) {
  enum : uint8_t { kValue = 1, kName = 2 };
  const Field value = Find(fields, kValue);
  if (value.number() != 0 && value.integer() >= 0) return value.integer();
  return Find(fields, kName).text();
}

ValueInfo ParseValueInfo(const Fields& fields) {
  enum : uint8_t { kName = 1, kType = 2 };
  enum : uint8_t { kTensor = 1, kSequence = 4, kMap = 5, kSparse = 8, kOptional = 9 };
  enum : uint8_t { kElementType = 1, kShape = 2 };
  ValueInfo info = {.name = Find(fields, kName).text()};
  for (const Field& type : Find(fields, kType).fields()) {
    if (type.number() == kSequence) info.kind = "sequence";
    if (type.number() == kMap) info.kind = "map";
    if (type.number() == kSparse) info.kind = "sparse tensor";
    if (type.number() == kOptional) info.kind = "optional";
    if (type.number() != kTensor) continue;
    info.element_type = Find(type.fields(), kElementType).integer();
    const Field shape = Find(type.fields(), kShape);
    if (shape.number() == 0) continue;
    info.shape.emplace();
    for (const Field& dim : shape.fields()) info.shape->push_back(ParseDimension(dim.fields()));
  }
  return info;
}

class Parser {
 public:
  explicit Parser(ir::Bytes file) : file_(std::move(file)) {}

  Tensor ParseTensor(const Fields& fields) const {
    enum : uint8_t { kDims = 1, kType = 2, kFloats = 4, kInt32s = 5, kInt64s = 7, kName = 8 };
    enum : uint8_t { kRaw = 9, kDoubles = 10, kUint64s = 11, kExternal = 13 };
    enum : uint8_t { kKey = 1, kValue = 2 };
    Tensor tensor = {.name = Find(fields, kName).text(),
                     .element_type = Find(fields, kType).integer(),
                     .raw = {Find(fields, kRaw).bytes(), file_.owner}};
    for (const Field& field : fields) {
      const int number = field.number();
      if (number == kDims) field.AppendIntegers(tensor.dims);
      if (number == kFloats) field.AppendFloats(tensor.reals);
      if (number == kDoubles) field.AppendDoubles(tensor.reals);
      if (number == kInt32s || number == kInt64s || number == kUint64s) {
        field.AppendIntegers(tensor.integers);
      }
      if (number == kExternal) {
        tensor.external[Find(field.fields(), kKey).text()] = Find(field.fields(), kValue).text();
      }
    }
    return tensor;
  }

  Model ParseModel(const Fields& fields) {
    enum : uint8_t { kGraph = 7, kOpset = 8, kFunction = 25 };
    if (Find(fields, kGraph).number() == 0) {
      throw ir::GraphError("the file holds no graph, so it is not an ONNX model");
    }
    Model model = {.graph = ParseGraph(Find(fields, kGraph).fields())};
    for (const Field& field : fields) {
      if (field.number() == kOpset) AddOpset(field.fields(), model.opsets);
      if (field.number() == kFunction) AddFunction(field.fields(), model);
    }
    return model;
  }

 private:
  void CountEntries(size_t count) {
    entries_ += static_cast<int64_t>(count);
    ir::CheckLimit("the file", entries_, "or more names, attributes and declarations", kMaxEntries);
  }

  // Before any of a graph's or a function's fields is parsed.
  void Count(const Fields& fields, int node_number) {
    const int64_t nodes = std::ranges::count(fields, node_number, &Field::number);
    ir::CheckLimit("the file", nodes_ += nodes, "nodes or more", kMaxNodes);
    CountEntries(fields.size() - nodes + 1);
  }

  ValueInfo ParseValue(const Fields& fields) {
    ValueInfo info = ParseValueInfo(fields);
    if (info.shape) CountEntries(info.shape->size());
    return info;
  }

  void AddAttribute(const Fields& fields, Attributes& attributes) {
    enum : uint8_t { kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6 };
    enum : uint8_t { kFloats = 7, kInts = 8, kStrings = 9, kType = 20, kReference = 21 };
    enum : uint8_t { kFloatType = 1, kIntType = 2, kStringType = 3 };
    Attribute& attribute = attributes[Find(fields, kName).text()];
    attribute.reference = Find(fields, kReference).text();
    for (const Field& field : fields) {
      const int number = field.number();
      if (number == kFloat || number == kFloats) field.AppendFloats(attribute.reals);
      if (number == kInt || number == kInts) field.AppendIntegers(attribute.integers);
      if (number == kString || number == kStrings) attribute.strings.push_back(field.text());
      if (number == kTensor) attribute.tensor = ParseTensor(field.fields());
      if (number == kGraph) attribute.graph = std::make_shared<Graph>(ParseGraph(field.fields()));
    }
    CountEntries(attribute.strings.size());
    // Some writers leave out a value that is zero or empty.
    const int64_t type = Find(fields, kType).integer();
    if (type == kFloatType) attribute.reals.resize(1);
    if (type == kIntType) attribute.integers.resize(1);
    if (type == kStringType) attribute.strings.resize(1);
  }

  Node ParseNode(const Fields& fields) {
    enum : uint8_t { kInput = 1, kOutput, kName, kOp, kAttribute, kDomain = 7, kOverload };
    const auto is_listed = [](const Field& field) {
      return field.number() == kInput || field.number() == kOutput || field.number() == kAttribute;
    };
    CountEntries(std::ranges::count_if(fields, is_listed));
    Node node = {.name = Find(fields, kName).text(),
                 .domain = DomainOf(Find(fields, kDomain)),
                 .overload = Find(fields, kOverload).text()};
    node.op = Qualified(node.domain, Find(fields, kOp).text());
    for (const Field& field : fields) {
      if (field.number() == kInput) node.inputs.push_back(field.text());
      if (field.number() == kOutput) node.outputs.push_back(field.text());
      if (field.number() == kOutput && node.name.empty()) node.name = field.text();
      if (field.number() == kAttribute) AddAttribute(field.fields(), node.attributes);
    }
    return node;
  }

  Graph ParseGraph(const Fields& fields) {
    enum : uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparse = 15 };
    ir::CheckLimit("the model", ++nesting_, "or more levels of subgraphs", kMaxNesting);
    Count(fields, kNode);
    Graph graph;
    for (const Field& field : fields) {
      if (field.number() == kNode) graph.nodes.push_back(ParseNode(field.fields()));
      if (field.number() == kInput) graph.inputs.push_back(ParseValue(field.fields()));
      if (field.number() == kOutput) graph.outputs.push_back(ParseValue(field.fields()));
      if (field.number() == kSparse) throw ir::GraphError("sparse initializers are not supported");
      if (field.number() != kInitializer) continue;
      Tensor tensor = ParseTensor(field.fields());
      CountEntries(tensor.external.size());
      const std::string name = tensor.name;
      graph.initializers[name] = std::move(tensor);
    }
    std::erase_if(graph.inputs,
                  [&](const ValueInfo& input) { return graph.initializers.contains(input.name); });
    SortNodes(graph.nodes);
    --nesting_;
    return graph;
  }

  void AddFunction(const Fields& fields, Model& model) {
    enum : uint8_t { kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10 };
    enum : uint8_t { kDefault = 11, kOverload = 13 };
    Count(fields, kNode);
    const std::string op = Qualified(DomainOf(Find(fields, kDomain)), Find(fields, kName).text());
    Function& function = model.functions[{op, Find(fields, kOverload).text()}];
    for (const Field& field : fields) {
      if (field.number() == kInput) function.body.inputs.push_back({.name = field.text()});
      if (field.number() == kOutput) function.body.outputs.push_back({.name = field.text()});
      if (field.number() == kNode) function.body.nodes.push_back(ParseNode(field.fields()));
      if (field.number() == kOpset) AddOpset(field.fields(), function.opsets);
      if (field.number() == kDefault) AddAttribute(field.fields(), function.defaults);
    }
    SortNodes(function.body.nodes);
  }

  ir::Bytes file_;
  int nesting_ = 0;
  int64_t nodes_ = 0;
  int64_t entries_ = 0;
};

// Failed downloads leave these under a model's name.
void RejectImpostors(std::span<const std::byte> file) {
  std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.empty()) throw ir::GraphError("the file is empty; download or export it again");
  if (text.starts_with("version https://git-lfs")) {
    throw ir::GraphError("this is a Git LFS pointer, not a model; fetch it with `git lfs pull`");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && text[first] == '<') {
    throw ir::GraphError("this is an HTML page, not a model; download the raw file instead");
  }
  if (text.starts_with("PK\x03\x04")) {
    throw ir::GraphError("this is a zip archive, perhaps a PyTorch checkpoint; export it to ONNX");
  }
}

}  // namespace

const Function* Model::FindFunction(const Node& node) const {
  const auto found = functions.find({node.op, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

Model ReadModel(const std::string& path) {
  const ir::Bytes file = MapFile(path);
  RejectImpostors(file.span);
  return Parser(file).ParseModel(Field::Split(file.span));
}

Tensor ReadTensor(const std::string& path) {
  const ir::Bytes file = MapFile(path);
  return Parser(file).ParseTensor(Field::Split(file.span));
}

}  // namespace hvm::onnx
