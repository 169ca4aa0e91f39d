#include "compiler/weights/encoding.h"

#include <algorithm>
#include <array>
#include <string>

#include "compiler/ir/graph.h"

namespace hvm::ir {
namespace {

constexpr const char* kEncodingAttribute = "encoding";
constexpr std::array kEncodingNames = {"int8", "fp8", "int4"};

}  // namespace

const char* Name(Encoding encoding) { return kEncodingNames.at(static_cast<size_t>(encoding)); }

std::optional<Encoding> FindEncoding(std::string_view name) {
  const auto* found = std::ranges::find(kEncodingNames, name);
  if (found == kEncodingNames.end()) return std::nullopt;
  return static_cast<Encoding>(found - kEncodingNames.begin());
}

std::optional<Encoding> EncodingOf(const Node& matmul) {
  if (!matmul.attributes.contains(kEncodingAttribute)) return std::nullopt;
  return FindEncoding(matmul.attribute<std::string>(kEncodingAttribute));
}

void SetEncoding(Node& matmul, Encoding encoding) {
  matmul.attributes[kEncodingAttribute] = std::string(Name(encoding));
}

}  // namespace hvm::ir
