#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "tests/fuzz/tree.h"

namespace hvm::fuzz {
namespace {

enum WireType : uint8_t { kVarint = 0, kDelimited = 2, kFixed32 = 5 };

// The kind of message in a field, "Integers" if they are packed, or else nothing.
std::string ContentOf(const std::string& key) {
  static const std::map<std::string, std::string> kContents = {
      {"7 Model", "Graph"},      {"8 Model", "Opset"},        {"25 Model", "Function"},
      {"1 Graph", "Node"},       {"5 Graph", "Tensor"},       {"11 Graph", "Value"},
      {"12 Graph", "Value"},     {"5 Node", "Attribute"},     {"5 Attribute", "Tensor"},
      {"6 Attribute", "Graph"},  {"7 Function", "Node"},      {"9 Function", "Opset"},
      {"2 Value", "Type"},       {"1 Type", "TensorType"},    {"2 TensorType", "Shape"},
      {"1 Shape", "Dimension"},  {"5 Tensor", "Integers"},    {"7 Tensor", "Integers"},
      {"13 Tensor", "External"}, {"11 Function", "Attribute"}};
  const auto found = kContents.find(key);
  return found == kContents.end() ? "" : found->second;
}

struct NotATree {};

std::string_view Take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) throw NotATree();
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

uint64_t TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint8_t byte = Take(bytes, 1)[0];
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw NotATree();
}

void PutVarint(uint64_t value, std::string& bytes) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

Tree DecodeMessage(std::string_view bytes, const std::string& kind, int depth) {
  if (depth > kMaxTreeDepth) throw NotATree();
  boost::json::object message;
  while (!bytes.empty()) {
    const uint64_t tag = TakeVarint(bytes);
    const std::string key = std::to_string(tag >> 3) + " " + kind;
    boost::json::array& values =
        message.emplace(key, boost::json::array()).first->value().as_array();
    if (tag % 8 == kVarint) {
      values.push_back(static_cast<int64_t>(TakeVarint(bytes)));
    } else if (tag % 8 == kFixed32) {
      float value = 0;
      std::memcpy(&value, Take(bytes, sizeof(value)).data(), sizeof(value));
      values.push_back(value);
    } else if (tag % 8 == kDelimited) {
      std::string_view inner = Take(bytes, TakeVarint(bytes));
      if (const std::string content = ContentOf(key); content.empty()) {
        values.emplace_back(inner);
      } else if (content != "Integers") {
        values.push_back(DecodeMessage(inner, content, depth + 1));
      } else {
        while (!inner.empty()) values.push_back(static_cast<int64_t>(TakeVarint(inner)));
      }
    } else {
      throw NotATree();
    }
  }
  return message;
}

void EncodeField(uint64_t number, const Tree& value, std::string& bytes) {
  if (value.is_array()) {
    for (const Tree& item : value.get_array()) EncodeField(number, item, bytes);
  } else if (value.is_int64()) {
    PutVarint(number << 3 | kVarint, bytes);
    PutVarint(value.get_int64(), bytes);
  } else if (value.is_double()) {
    PutVarint(number << 3 | kFixed32, bytes);
    const auto raw =
        std::bit_cast<std::array<char, sizeof(float)>>(static_cast<float>(value.get_double()));
    bytes.append(raw.begin(), raw.end());
  } else if (value.is_string() || value.is_object()) {
    const std::string inner =
        value.is_string() ? std::string(value.get_string()) : EncodeOnnx(value.get_object());
    PutVarint(number << 3 | kDelimited, bytes);
    PutVarint(inner.size(), bytes);
    bytes += inner;
  }
}

}  // namespace

std::optional<Tree> DecodeOnnx(std::string_view bytes) {
  try {
    return DecodeMessage(bytes, "Model", 0);
  } catch (const NotATree&) {
    return std::nullopt;
  }
}

std::string EncodeOnnx(const boost::json::object& model) {
  std::string bytes;
  for (const auto& field : model) {
    const uint64_t number = std::strtoull(field.key_c_str(), nullptr, 10);
    if (number != 0) EncodeField(number, field.value(), bytes);
  }
  return bytes;
}

}  // namespace hvm::fuzz
