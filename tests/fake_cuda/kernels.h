// Makes host code of a cubin, from the source that lies beside it in an .hvm file.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "schema/program.h"
#include "tests/fake_cuda/thread.h"
#include "vm/device/cpu/shared_object.h"

namespace fake_cuda {

class Kernel {
 public:
  Kernel(hvm::schema::Kernel description, std::string source)
      : description_(std::move(description)), source_(std::move(source)) {}

  const hvm::schema::Kernel& description() const { return description_; }
  // Compiles it, through the kernel cache, when it is first needed.
  Entry entry();

 private:
  hvm::schema::Kernel description_;
  std::string source_;
  std::unique_ptr<hvm::vm::cpu::SharedObject> object_;
};

class Kernels {
 public:
  // A driver is given only the cubin, so this looks in the .hvm files that the process has mapped.
  Kernel& Find(const char* cubin);

 private:
  Kernel* Known(const char* cubin);
  void Learn(const std::string& path);

  std::map<std::string, Kernel> by_cubin_;
};

}  // namespace fake_cuda
