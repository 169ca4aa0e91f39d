// How the C++ interface owns the handles of hvm.h, and throws its errors. Include hvm/hvm.hpp.
#ifndef HVM_HANDLE_HPP_
#define HVM_HANDLE_HPP_

#include <memory>
#include <stdexcept>
#include <string>

#include "hvm/hvm.h"

namespace hvm {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(hvm_error_kind kind, const std::string& message)
      : std::runtime_error(message), kind_(kind) {}

  hvm_error_kind kind() const { return kind_; }

 private:
  hvm_error_kind kind_;
};

namespace detail {

struct Free {
  void operator()(hvm_error* error) const { hvm_error_free(error); }
  void operator()(hvm_tensors* tensors) const { hvm_tensors_free(tensors); }
  void operator()(hvm_model* model) const { hvm_model_free(model); }
  void operator()(hvm_canceller* canceller) const { hvm_canceller_free(canceller); }
  void operator()(hvm_executor* executor) const { hvm_executor_free(executor); }
  void operator()(hvm_generator* generator) const { hvm_generator_free(generator); }
  void operator()(hvm_generation* generation) const { hvm_generation_free(generation); }
  void operator()(hvm_encoder* encoder) const { hvm_encoder_free(encoder); }
};

template <typename T>
using Handle = std::unique_ptr<T, Free>;

inline void Check(hvm_error* error) {
  if (error == nullptr) return;
  const Handle<hvm_error> owner(error);
  throw Error(hvm_error_get_kind(error), hvm_error_get_message(error));
}

}  // namespace detail

}  // namespace v1
}  // namespace hvm

#endif  // HVM_HANDLE_HPP_
