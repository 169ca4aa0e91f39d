// From ONNX's tensors to constants, without copying what lies in a file as it is needed.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "compiler/frontend/onnx/model.h"
#include "compiler/ir/constant.h"
#include "compiler/weights/blocked.h"

namespace hvm::onnx {

// Refuses by name the types that have no DType.
DType ElementType(int64_t onnx_type);

class TensorLoader {
 public:
  // External data lies in the folder of `model_path` as it is written, or below. Links are followed
  // only to open a file, since a download cache links both the model and its data to elsewhere.
  // `consult` hears of each such file before it is read.
  explicit TensorLoader(const std::string& model_path,
                        std::function<void(const std::string& path)> consult = nullptr);

  ir::ConstantPtr Load(const Tensor& tensor);
  // Nothing, unless it has a type of four bits, which Load refuses.
  std::optional<weights::Codes> LoadCodes(const Tensor& tensor);

 private:
  ir::Bytes BytesOf(const Tensor& tensor, DType dtype, int64_t size);
  ir::Bytes External(const Tensor& tensor, int64_t size);

  std::string folder_;
  std::function<void(const std::string& path)> consult_;
  std::map<std::string, ir::Bytes> files_;
};

}  // namespace hvm::onnx
