// Loads a shared object from bytes in memory, leaving no file behind.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "schema/base/descriptor.h"

namespace hvm::vm::cpu {

class SharedObject {
 public:
  static absl::StatusOr<std::unique_ptr<SharedObject>> Load(std::string_view image);
  ~SharedObject();

  // Null if there is no such symbol.
  void* Find(const std::string& symbol) const;

 private:
  SharedObject() = default;
  std::string path() const;

  // The dynamic linker knows the object by its path, which holds this descriptor's number. Were it
  // closed, the next object with that number would be taken for this one.
  Descriptor file_;
  void* handle_ = nullptr;
};

}  // namespace hvm::vm::cpu
