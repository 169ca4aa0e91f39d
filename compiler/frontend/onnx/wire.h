// Protocol buffers, field by field. Generated classes would copy every weight out of the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hvm::onnx {

class Field {
 public:
  int number() const { return number_; }

  int64_t integer() const { return static_cast<int64_t>(bits_); }
  std::span<const std::byte> bytes() const { return bytes_; }
  std::string text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }
  // The fields of a nested message.
  std::vector<Field> fields() const { return Split(bytes_); }

  // For a field of numbers, whether it is packed or not.
  void AppendIntegers(std::vector<int64_t>& list) const;
  void AppendFloats(std::vector<double>& list) const;
  void AppendDoubles(std::vector<double>& list) const;

  // Throws ir::GraphError if `message` is malformed.
  static std::vector<Field> Split(std::span<const std::byte> message);

 private:
  int number_ = 0;
  bool delimited_ = false;
  uint64_t bits_ = 0;
  std::span<const std::byte> bytes_;
};

}  // namespace hvm::onnx
