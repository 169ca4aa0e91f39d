// The form in which the mutator holds JSON and ONNX.
#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace hvm::fuzz {

using Tree = boost::json::value;

inline constexpr int kMaxTreeDepth = 200;

// A message is an object that maps keys such as "5 Node" to the values of that field.
std::optional<Tree> DecodeOnnx(std::string_view bytes);
std::string EncodeOnnx(const boost::json::object& model);

}  // namespace hvm::fuzz
