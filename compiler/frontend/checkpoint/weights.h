// A model's tensors by name: views of its files, or seeded noise in their place. A name may have
// the base model's prefix or not, and a norm's may be gamma and beta. A quantised matrix has the
// name and the shape that it would have as floats, and knows its codes. Failures throw GraphError.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint/quantization/config.h"
#include "compiler/frontend/checkpoint/safetensors.h"
#include "compiler/frontend/checkpoint/source.h"
#include "compiler/ir/constant.h"

namespace hvm::hf {

class Weights {
 public:
  // Gives a weight's new value from its stored one.
  using Update = std::function<ir::ConstantPtr(const ir::ConstantPtr& stored, Layout layout)>;

  // The file that `config` names, or model.safetensors, or its index. Nothing if there is none.
  static std::optional<std::string> FindFile(Source& source, const Json& config);
  static Weights Open(Source& source, const Json& config, Quantization quantization);
  // `place` is for messages.
  static Weights Of(const std::map<std::string, StoredTensor>& tensors, std::string place,
                    DType dtype);
  static Weights Random(DType dtype, Quantization quantization = {});

  // The float type of most of the bytes.
  DType dtype() const { return dtype_; }
  // The type in which quantised matrices are given. A cast would lose their codes.
  void DequantizeTo(DType dtype) { dequantized_ = dtype; }

  // Makes two names one tensor if either is missing.
  void Tie(const std::string& first, const std::string& second);
  // Makes two names one tensor if they are equal byte for byte, so that it is stored once.
  void ShareIfEqual(const std::string& first, const std::string& second);

  // Overwrites a tensor, for the names that are tied to it too.
  void Overwrite(const std::string& name, StoredTensor stored);
  // These two leave the names that were tied to it as they are.
  void Replace(const std::string& name, StoredTensor stored);
  void Apply(const std::string& name, Update update);

  // Names of one tensor give one constant.
  ir::ConstantPtr Get(const std::string& name, const ir::Shape& shape, Layout layout);
  // The matrices of a tensor of three axes.
  std::vector<ir::ConstantPtr> GetStack(const std::string& name, const ir::Shape& shape,
                                        Layout layout);
  // Random weights have every name.
  bool Has(const std::string& name) const;

  // Refuses a tensor that Get has not given, since the model that it belongs to is another one.
  // It excepts those that have one of the `unneeded` names among the dotted parts of their own.
  void RefuseUnread(const std::vector<std::string>& unneeded) const;

 private:
  struct Tensor {
    StoredTensor stored;
    std::string name;  // As it is stored, but for the prefix.
    Update update;
    ir::ConstantPtr constant;  // Null until Get gives it.
    bool is_read = false;
  };
  // Picks what is wanted of a tensor, and of each that is stored beside it.
  using Pick = std::function<StoredTensor(const StoredTensor& whole)>;

  std::shared_ptr<Tensor>& Slot(const std::string& name);
  Tensor& Require(const std::string& name);
  ir::ConstantPtr Read(Tensor& tensor, const Pick& pick, const ir::Shape& shape, Layout layout);
  ir::ConstantPtr Invent(const std::string& name, const ir::Shape& shape, Layout layout) const;
  bool IsSpare(const Tensor& tensor) const;

  std::optional<std::string> place_;  // None if they are random.
  DType dtype_ = DType::kF32;
  DType dequantized_ = DType::kF32;
  Quantization quantization_;
  std::map<std::string, std::shared_ptr<Tensor>> tensors_;  // Null is missing.
};

}  // namespace hvm::hf
