// kernels.h in the CPU's calling convention.
#include <cstdint>
#include <utility>

#include "tests/vm/kernels.h"

namespace {

template <typename... Parameters>
void Call(void (*kernel)(Point, Parameters...), Point at, const int64_t* args) {
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    kernel(at, Parameters(args[kIndex])...);
  }(std::index_sequence_for<Parameters...>());
}

}  // namespace

#define HVM_EXPORT_KERNEL(name)                                                            \
  extern "C" [[gnu::visibility("default")]] void Run##name(const int64_t* args, int64_t x, \
                                                           int64_t y, int64_t z, void*) {  \
    Call(name, {x, y, z}, args);                                                           \
  }

HVM_EXPORT_KERNEL(Affine)
HVM_EXPORT_KERNEL(Lookup)
HVM_EXPORT_KERNEL(CountLeadingPositives)
HVM_EXPORT_KERNEL(Number)
