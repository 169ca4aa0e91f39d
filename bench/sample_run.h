// Seeded inputs for any compiled model, for the programs that time or stress the VM.
#pragma once

#include <string>
#include <vector>

#include "hvm/hvm.hpp"

namespace hvm::bench {

// `dims` is as in "batch=3,length=77"; other symbols take their typical values. Floats lie between
// -1 and 1. Integers are 0 or 1, which suits token ids and masks alike. Throws hvm::Error.
Tensors SampleInputs(const Model& model, const std::string& dims, unsigned seed, hvm_memory memory);

// All the bytes of dense tensors in any memory.
std::string Contents(const Model& model, const std::vector<Tensor>& tensors);

}  // namespace hvm::bench
