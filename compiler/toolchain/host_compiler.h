// The cpu target's toolchain: this machine's C++ compiler. It makes an object of each kernel, and
// links them into one shared object that needs only libc and libm.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/toolchain/toolchain.h"

namespace hvm::toolchain {

// Uses $CXX, or else the first of c++, g++ and clang++ in $PATH. `features` are the instruction
// sets that kernels may use, as schema::HostCpuFeatures names them.
absl::StatusOr<std::unique_ptr<Toolchain>> FindHostCompiler(
    const std::vector<std::string>& features);

}  // namespace hvm::toolchain
