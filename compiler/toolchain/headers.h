// The kernel templates, which are embedded in the compiler so that it needs no source tree.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace hvm::toolchain {

struct Header {
  const char* path;  // In the repository, as in "compiler/kernels/common/prelude.h".
  const char* text;
};

std::span<const Header> KernelHeaders();

// Those of `headers` that `source` includes, directly or not and under any condition, once each.
std::vector<Header> IncludedBy(std::string_view source,
                               std::span<const Header> headers = KernelHeaders());

}  // namespace hvm::toolchain
