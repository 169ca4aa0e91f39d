// Decodes greedily with an ONNX export that takes its past keys and values as inputs. Each step's
// `present` is the next one's `past`, and never leaves the device.
//
// Usage: decode_with_past MODEL.hvm COUNT TOKEN...
// Inputs: i64 ids [batch, seq], i64 mask [batch, past + seq], then each past [batch, H, past, D].
// Outputs: f32 logits [batch, seq, vocabulary], then the presents in the same order.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"

namespace {

int64_t LikeliestNextToken(const hvm::Model& model, const hvm::Tensor& logits) {
  const hvm::Tensors on_host = model.Copy({logits}, HVM_HOST);
  const int64_t vocabulary = logits.shape.at(2);
  const float* last =
      static_cast<const float*>(on_host[0].data) + (logits.shape[1] - 1) * vocabulary;
  return std::max_element(last, last + vocabulary) - last;
}

void Decode(const hvm::Model& model, std::vector<int64_t> ids, int count) {
  hvm::Executor executor(model);
  const std::vector<hvm::TensorInfo> declared = model.inputs();
  std::vector<hvm::Tensor> inputs(2);
  for (size_t i = 2; i < declared.size(); ++i) {
    const hvm::TensorInfo& past = declared[i];
    inputs.push_back({past.name, past.dtype, {1, past.shape.at(1), 0, past.shape.at(3)}});
  }

  std::vector<int64_t> mask;
  hvm::Tensors outputs;  // Owns the memory of the past.
  for (int step = 0; step < count; ++step) {
    mask.resize(mask.size() + ids.size(), 1);
    inputs[0] = {declared.at(0).name, HVM_I64, {1, static_cast<int64_t>(ids.size())}, ids.data()};
    inputs[1] = {declared.at(1).name, HVM_I64, {1, static_cast<int64_t>(mask.size())}, mask.data()};
    outputs = executor.Run(inputs, HVM_DEVICE);
    for (size_t i = 2; i < inputs.size(); ++i) {
      inputs[i] = outputs[i - 1];
      inputs[i].name = declared[i].name;
    }
    ids = {LikeliestNextToken(model, outputs[0])};
    std::cout << ids[0] << (step + 1 < count ? ' ' : '\n');
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: decode_with_past MODEL.hvm COUNT TOKEN...\n";
    return 2;
  }
  try {
    std::vector<int64_t> prompt;
    for (int i = 3; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));
    Decode(hvm::Model(argv[1]), prompt, std::stoi(argv[2]));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
