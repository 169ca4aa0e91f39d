// The C++17 interface of libhvm: owning wrappers of hvm.h, whose comments give the contracts.
// Failures throw hvm::Error.
//
//   hvm::Model model("model.hvm");
//   hvm::Executor executor(model);
//   hvm::Tensors outputs = executor.Run({{"ids", HVM_I64, {1, 128}, ids.data()}});
//   const auto* logits = static_cast<const float*>(outputs[0].data);
#ifndef HVM_HVM_HPP_
#define HVM_HVM_HPP_

// IWYU pragma: begin_exports
#include "hvm/executor.hpp"
#include "hvm/handle.hpp"
#include "hvm/hvm.h"
#include "hvm/language.hpp"
#include "hvm/model.hpp"
#include "hvm/request.hpp"
#include "hvm/tensors.hpp"
// IWYU pragma: end_exports

#endif  // HVM_HVM_HPP_
