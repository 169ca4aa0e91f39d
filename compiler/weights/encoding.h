// How a matmul's constant right operand is held, if not as floats. Like storage, this changes no
// type and no definition: it is an attribute of the node, which the node's schedule honours.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace hvm::ir {

struct Node;

// The numbers are repeated in compiler/kernels/common/encoding.hpp.
enum class Encoding : uint8_t { kInt8, kFp8, kInt4 };

// "int8", "fp8" or "int4".
const char* Name(Encoding encoding);
std::optional<Encoding> FindEncoding(std::string_view name);

std::optional<Encoding> EncodingOf(const Node& matmul);
void SetEncoding(Node& matmul, Encoding encoding);

}  // namespace hvm::ir
