// A LoRA adapter as peft saves it. Failures throw ir::GraphError.
#pragma once

#include <map>
#include <string>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/checkpoint/safetensors.h"
#include "compiler/frontend/checkpoint/source.h"
#include "compiler/frontend/checkpoint/weights.h"
#include "compiler/frontend/family.h"

namespace hvm::hf {

class Adapter {
 public:
  static constexpr const char* kConfigFile = "adapter_config.json";

  // Refuses other kinds of adapter, and the variants of LoRA that are more than a sum.
  explicit Adapter(Source& source);

  // The folder or the hub name of the model that it was trained on.
  std::string BaseName() const;

  // Gives the base model the adapter's head and vocabulary, where it has its own.
  void Amend(Architecture& architecture) const;
  void MergeInto(Weights& weights) const;

 private:
  // The rows of the matrix that the adapter holds whole for a module, or 0.
  int64_t SavedRows(const std::string& module) const;
  // Of the product of a module's two factors.
  double Scale(const std::string& module, int64_t rank) const;

  Json config_;
  std::map<std::string, StoredTensor> tensors_;  // By their names in the base model.
};

}  // namespace hvm::hf
