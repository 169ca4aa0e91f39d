// A model's tensors by name: views of its files, or seeded noise in their place. A name may have
// the base model's prefix or not, and a norm's may be gamma and beta. Failures throw GraphError.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint/safetensors.h"
#include "compiler/frontend/checkpoint/source.h"
#include "compiler/ir/constant.h"

namespace hvm::hf {

// How a module stores its matrix. Only the layer that reads it knows.
enum class Layout : uint8_t { kOutputsFirst, kInputsFirst };

class Weights {
 public:
  // Gives a weight's new value from its stored one.
  using Update = std::function<ir::ConstantPtr(const ir::ConstantPtr& stored, Layout layout)>;

  // The file that `config` names, or model.safetensors, or its index. Nothing if there is none.
  static std::optional<std::string> FindFile(Source& source, const Json& config);
  static Weights Open(Source& source, const Json& config);
  // Matrices keep the size of what they multiply, scales lie near 1 and biases near 0.
  static Weights Random(DType dtype);

  // The float type of most of the bytes.
  DType dtype() const { return dtype_; }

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

  // Refuses a tensor that Get has not given, since the model that it belongs to is another one.
  // It excepts those that have one of the `unneeded` names among the dotted parts of their own.
  void RefuseUnread(const std::vector<std::string>& unneeded) const;

 private:
  struct Tensor {
    StoredTensor stored;
    Update update;
    ir::ConstantPtr constant;  // Null until it is read.
  };

  std::shared_ptr<Tensor>& Slot(const std::string& name);

  std::optional<std::string> folder_;  // None if they are random.
  DType dtype_ = DType::kF32;
  std::map<std::string, std::shared_ptr<Tensor>> tensors_;  // Null is missing.
};

}  // namespace hvm::hf
