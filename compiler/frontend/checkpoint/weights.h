// A checkpoint's tensors by name: views of its safetensors files, or seeded noise in their place.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "compiler/ir/constant.h"

namespace hvm::hf {

class Weights {
 public:
  // model.safetensors, or the shards that its index names.
  static Weights Open(const std::string& folder);
  // Matrices keep the size of what they multiply, scales lie near 1 and biases near 0.
  static Weights Random(DType dtype);

  // The float type of most of the bytes.
  DType dtype() const { return dtype_; }
  // A name may lack the base model's prefix, and a norm's may be stored as gamma and beta. Random
  // weights have no tensor until it is asked for.
  bool Has(const std::string& name) const { return Find(name) != nullptr; }
  // Whether both are there, and equal byte for byte.
  bool AreEqual(const std::string& first, const std::string& second) const;
  // Throws GraphError if it is missing or has another shape.
  ir::ConstantPtr Get(const std::string& name, const ir::Shape& shape) const;

 private:
  struct Tensor {
    std::string element;  // As in "BF16".
    ir::Shape shape;
    ir::Bytes bytes;
  };

  static std::map<std::string, Tensor> ReadFile(const std::string& path);
  const Tensor* Find(const std::string& name) const;

  std::optional<std::string> folder_;  // None if they are random.
  DType dtype_ = DType::kF32;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace hvm::hf
